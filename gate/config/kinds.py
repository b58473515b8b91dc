"""The kinds of value that a config holds. Each one can parse a node and describe itself as JSON Schema."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from gate.config.document import Invalid, Node, Problem, scalar
from gate.errors import suggest

Schema = dict[str, Any]
MOST_PROBLEMS = 50  # past this many, the search for more stops


@dataclass(frozen=True)
class Kind:
    parse: Callable[[Node, str], Any]  # the text is the key's dotted path, for messages
    schema: Schema


def refuse(node: Node, path: str, wanted: str, hint: str = "") -> Invalid:
    if node.value is None:
        found = "empty"
    elif node.text is not None:
        found = repr(node.text[:80])
    elif isinstance(node.value, dict):
        found = "a mapping"
    else:
        found = f"a list of {len(node.value)}"
    return Invalid((node.line, f"{path or 'the config'} must be {wanted}, but is {found}.{hint}"))


def gather(parts: Iterable[tuple[Kind, Node, str]], problems: Iterable[Problem] = ()) -> list[Any]:
    """Parse every part, and only then raise all of their problems."""
    values, found = [], list(problems)
    for kind, node, path in parts:
        try:
            values.append(kind.parse(node, path))
        except Invalid as invalid:
            found += invalid.problems
        if len(found) > MOST_PROBLEMS:
            break
    if found:
        raise Invalid(*found)
    return values


def text(convert: Callable[[str], Any] = str, schema: Schema | None = None) -> Kind:
    """`convert` raises ValueError with what it wanted, and optionally a hint."""

    def parse(node: Node, path: str) -> Any:
        if node.value is None or not node.text or not node.text.strip():
            raise refuse(node, path, "text")
        try:
            return convert(node.text.strip())
        except ValueError as error:
            raise refuse(node, path, *error.args) from None

    return Kind(parse, schema or {"type": "string"})


def choice(*choices: str) -> Kind:
    def convert(word: str) -> str:
        if word.lower() not in choices:
            raise ValueError(f"one of {', '.join(choices)}", suggest(word, choices))
        return word.lower()

    return text(convert, {"enum": list(choices)})


def number(least: float | None = None, most: float | None = None, *, whole: bool = False) -> Kind:
    wanted = "a whole number" if whole else "a number"
    if least is not None and most is not None:
        wanted += f" from {least} to {most}"
    elif least is not None:
        wanted += f" of {least} or more"

    def parse(node: Node, path: str) -> Any:
        value = scalar((node.text or "").strip())  # a quoted number is a number
        is_number = type(value) in (int, float) and math.isfinite(value)
        if not is_number or not _is_within(value, least, most):
            raise refuse(node, path, wanted)
        if not whole:
            return value
        if value != int(value):
            raise refuse(node, path, wanted)
        return int(value)

    bounds = {key: value for key, value in (("minimum", least), ("maximum", most)) if value is not None}
    # Editors that read YAML 1.1 see 1e-4 as text.
    return Kind(parse, {"type": ["integer" if whole else "number", "string"], "pattern": "^[-+.0-9eE]+$", **bounds})


def _is_within(value: float, least: float | None, most: float | None) -> bool:
    if least is not None and value < least:
        return False
    return most is None or value <= most


def _boolean(word: str) -> bool:
    if word.lower() not in ("true", "false"):
        raise ValueError("true or false")
    return word.lower() == "true"


BOOLEAN = text(_boolean, {"type": "boolean"})
ANYTHING = Kind(lambda node, path: node.plain(), {})
UNREAD = Kind(lambda node, path: node, {})  # what it means depends on another key


def nullable(kind: Kind) -> Kind:
    def parse(node: Node, path: str) -> Any:
        if node.value is None:
            return None
        return kind.parse(node, path)

    return Kind(parse, {"anyOf": [kind.schema, {"type": "null"}]})


def list_of(item: Kind, least: int = 0, most: int | None = None) -> Kind:
    """A lone item stands for a list of one."""

    def parse(node: Node, path: str) -> Any:
        items = node.as_list()
        if not _is_within(len(items), least, most):
            raise refuse(node, path, f"a list of {_how_many(least, most)}")
        return tuple(gather((item, each, f"{path}[{index}]") for index, each in enumerate(items)))

    array = {"type": "array", "items": item.schema, "minItems": least}
    if most:
        array["maxItems"] = most
    if least > 1:
        return Kind(parse, array)
    return Kind(parse, {"anyOf": [array, item.schema]})


def _how_many(least: int, most: int | None) -> str:
    if most is None:
        return f"{least} or more"
    if least == most:
        return str(least)
    return f"{least} to {most}"


def map_of(item: Kind) -> Kind:
    def parse(node: Node, path: str) -> Any:
        if not isinstance(node.value, dict):
            raise refuse(node, path, "a mapping")
        present = {key: each for key, each in node.value.items() if each.value is not None or item is ANYTHING}
        values = gather((item, each, f"{path}.{key}") for key, each in present.items())
        return dict(zip(present, values, strict=True))

    return Kind(parse, {"type": "object", "additionalProperties": nullable(item).schema})


def record(keys: Mapping[str, tuple[Kind, str]], build: Callable[..., Any], required: Iterable[str] = ()) -> Kind:
    """`keys` gives each key's kind and its description. `build` raises ValueError where keys do not go together."""

    def parse(node: Node, path: str) -> Any:
        if not isinstance(node.value, dict):
            raise refuse(node, path, f"a mapping with keys among {', '.join(keys)}")
        where = path or "the config"
        problems = _unknown_keys(node.value, list(keys), where)
        present = {key: each for key, each in node.value.items() if key in keys and each.value is not None}
        problems += [(node.line, f"{where} needs the key '{key}'.") for key in required if key not in present]
        values = gather(((keys[key][0], each, f"{path}.{key}".lstrip(".")) for key, each in present.items()), problems)
        try:
            return build(**dict(zip(present, values, strict=True)))
        except ValueError as error:
            raise Invalid((node.line, f"{where}: {error}")) from None

    # Nothing is required in the schema: `defaults` and `matrix` may supply any key.
    properties = {key: {"description": about, **nullable(kind).schema} for key, (kind, about) in keys.items()}
    return Kind(parse, {"type": "object", "properties": properties, "additionalProperties": False})


def _unknown_keys(mapping: dict[str, Node], known: list[str], where: str) -> list[Problem]:
    unknown = [key for key in mapping if key not in known]
    problems = []
    for key in unknown[: MOST_PROBLEMS + 1]:
        hint = suggest(key, known) or f" Known: {', '.join(known)}."
        problems.append((mapping[key].line, f"unknown key {key[:80]!r} in {where}.{hint}"))
    return problems


def with_shorthand(kind: Kind, key: str, short: Kind) -> Kind:
    """A record that may be written as the value of `key` alone."""

    def parse(node: Node, path: str) -> Any:
        if not isinstance(node.value, dict):
            node = Node({key: node}, node.line)
        return kind.parse(node, path)

    return Kind(parse, {"anyOf": [kind.schema, short.schema]})
