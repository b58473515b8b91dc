"""The kinds of value that a config holds. Each one can parse a node and describe itself as JSON Schema."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from gate.config.document import Invalid, Node, scalar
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
    else:
        found = "a mapping" if isinstance(node.value, dict) else f"a list of {len(node.value)}"
    return Invalid((node.line, f"{path or 'the config'} must be {wanted}, but is {found}.{hint}"))


def gather(parts: Iterable[tuple[Kind, Node, str]], problems: Iterable[tuple[int, str]] = ()) -> list[Any]:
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
    if least is not None:
        wanted += f" of {least} or more" if most is None else f" from {least} to {most}"

    def parse(node: Node, path: str) -> Any:
        value = scalar((node.text or "").strip())  # a quoted number is a number
        if type(value) not in (int, float) or not math.isfinite(value) or (whole and value != int(value)):
            raise refuse(node, path, wanted)
        if (least is not None and value < least) or (most is not None and value > most):
            raise refuse(node, path, wanted)
        return int(value) if whole else value

    bounds = {key: value for key, value in (("minimum", least), ("maximum", most)) if value is not None}
    # Editors that read YAML 1.1 see 1e-4 as text.
    return Kind(parse, {"type": ["integer" if whole else "number", "string"], "pattern": "^[-+.0-9eE]+$", **bounds})


def _boolean(word: str) -> bool:
    if word.lower() not in ("true", "false"):
        raise ValueError("true or false")
    return word.lower() == "true"


BOOLEAN = text(_boolean, {"type": "boolean"})
ANYTHING = Kind(lambda node, path: node.plain(), {})
UNREAD = Kind(lambda node, path: node, {})  # what it means depends on another key


def nullable(kind: Kind) -> Kind:
    return Kind(
        lambda node, path: None if node.value is None else kind.parse(node, path),
        {"anyOf": [kind.schema, {"type": "null"}]},
    )


def list_of(item: Kind, least: int = 0, most: int | None = None) -> Kind:
    """A lone item stands for a list of one."""

    def parse(node: Node, path: str) -> Any:
        items = node.value if isinstance(node.value, list) else [node]
        if len(items) < least or (most is not None and len(items) > most):
            count = f"{least} or more" if most is None else f"{least}" if least == most else f"{least} to {most}"
            raise refuse(node, path, f"a list of {count}")
        return tuple(gather((item, each, f"{path}[{index}]") for index, each in enumerate(items)))

    array = {"type": "array", "items": item.schema, "minItems": least, **({"maxItems": most} if most else {})}
    return Kind(parse, array if least > 1 else {"anyOf": [array, item.schema]})


def map_of(item: Kind) -> Kind:
    def parse(node: Node, path: str) -> Any:
        if not isinstance(node.value, dict):
            raise refuse(node, path, "a mapping")
        present = {key: each for key, each in node.value.items() if each.value is not None or item is ANYTHING}
        return dict(zip(present, gather((item, each, f"{path}.{key}") for key, each in present.items()), strict=True))

    return Kind(parse, {"type": "object", "additionalProperties": nullable(item).schema})


def record(keys: Mapping[str, tuple[Kind, str]], build: Callable[..., Any], required: Iterable[str] = ()) -> Kind:
    """`keys` gives each key's kind and its description. `build` raises ValueError where keys do not go together."""

    def parse(node: Node, path: str) -> Any:
        if not isinstance(node.value, dict):
            raise refuse(node, path, f"a mapping with keys among {', '.join(keys)}")
        where = path or "the config"
        problems = [
            (
                each.line,
                f"unknown key {key[:80]!r} in {where}.{suggest(key, keys) or ' Known: ' + ', '.join(keys) + '.'}",
            )
            for key, each in [entry for entry in node.value.items() if entry[0] not in keys][: MOST_PROBLEMS + 1]
        ]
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


def with_shorthand(kind: Kind, key: str, short: Kind) -> Kind:
    """A record that may be written as the value of `key` alone."""

    def parse(node: Node, path: str) -> Any:
        return kind.parse(node if isinstance(node.value, dict) else Node({key: node}, node.line), path)

    return Kind(parse, {"anyOf": [kind.schema, short.schema]})
