"""YAML to a tree of values that remember their lines. Scalars read as in YAML 1.2."""

import codecs
import re
from dataclasses import dataclass, replace
from typing import Any

import yaml

from gate.config import limits

INTEGER = re.compile(r"[-+]?[0-9]{1,30}")
PREFIXED_INTEGER = re.compile(r"0x[0-9a-fA-F]{1,30}|0o[0-7]{1,30}")
FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
SPECIAL_FLOAT = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # libyaml is faster, and takes a tab where YAML allows one
BACKSLASH_HINT = " In double quotes a backslash starts an escape: use single quotes, or forward slashes."


@dataclass(frozen=True)
class Node:
    value: Any  # a scalar, a list of nodes, or a dict of nodes
    line: int  # for the value of a mapping, the line of its key
    text: str | None = None  # a scalar as it was typed: 3.10 is not 3.1

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value

    def size(self) -> int:
        """How many values it holds, for the limits."""
        if isinstance(self.value, dict):
            return 1 + sum(_weight(key) + node.size() for key, node in self.value.items())
        if isinstance(self.value, list):
            return 1 + sum(node.size() for node in self.value)
        return _weight(self.text or "")


def _weight(text: str) -> int:
    return 1 + len(text) // limits.TEXT_PER_VALUE


class Invalid(Exception):
    """Problems as (line, message); containers gather them so that all are shown at once."""

    def __init__(self, *problems: tuple[int, str]) -> None:
        self.problems = list(problems)


def scalar(text: str) -> Any:
    if text in WORDS:
        return WORDS[text]
    if INTEGER.fullmatch(text):
        return int(text)
    if PREFIXED_INTEGER.fullmatch(text):
        return int(text, 0)
    if FLOAT.fullmatch(text):
        return float(text)
    return float(text.replace(".", "")) if SPECIAL_FLOAT.fullmatch(text) else text


def read(data: bytes) -> tuple[Node, list[tuple[int, str]]]:
    """The document, and those of its problems that do not stop it from being read."""
    text = _decode(data)
    reader = _Reader(text)
    try:
        return reader.document(), reader.problems
    except yaml.MarkedYAMLError as error:
        raise Invalid(*reader.problems, _syntax_problem(error, text.splitlines())) from None
    except (ValueError, OverflowError) as error:  # PyYAML lets these out of malformed escapes
        raise Invalid((reader.line, f"this is not valid YAML: {error}.")) from None


def _decode(data: bytes) -> str:
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Invalid((line, "this is not UTF-8 or UTF-16 text. Save the file as UTF-8.")) from None
    if found := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line, code = text.count("\n", 0, found.start()) + 1, ord(found[0])
        raise Invalid((line, f"YAML does not allow the character U+{code:04X}. Remove it, and save the file as UTF-8."))
    return text


def _syntax_problem(error: yaml.MarkedYAMLError, lines: list[str]) -> tuple[int, str]:
    # An unclosed quote or bracket is noticed far below the line that opened it.
    unclosed = re.search("flow (seq|map)|quoted|simple key", error.context or "") and "escape" not in str(error.problem)
    mark = error.context_mark if unclosed else error.problem_mark or error.context_mark
    number = mark.line + 1 if mark else 1
    line = "".join(lines[number - 1 : number])
    message, hint = ", ".join(filter(None, (error.context, error.problem))), ""
    if any(each.startswith("<<<<<<< ") for each in lines):
        hint = " The file holds an unresolved merge conflict."
    elif re.match(r" *\t", line):
        hint = " Indent with spaces."
    elif '"' in line and "\\" in line:
        hint = BACKSLASH_HINT
    elif line.startswith("```"):
        hint = " Remove the Markdown fence."
    elif odd := [n for n, each in enumerate(lines[:number], 1) if "\xa0" in each.partition("#")[0]]:
        hint = f" Line {odd[-1]} holds a no-break space: type a plain one."
    elif "alias" in message:
        hint = " Quote a glob that starts with *."
    return number, f"this is not valid YAML: {message}.{hint}"


class _Reader:
    """Works on parser events, so that depth and aliases are bounded before anything is built."""

    def __init__(self, text: str) -> None:
        self.events = yaml.parse(text, LOADER)
        self.anchors: dict[str, tuple[Node, int, int]] = {}  # node, values in it, its own depth
        self.problems: list[tuple[int, str]] = []
        self.count = self.deepest = 0
        self.line = 1

    def document(self) -> Node:
        documents = [self.node(next(self.events), 0) for e in self.events if isinstance(e, yaml.DocumentStartEvent)]
        documents = [document for document in documents if document.value is not None]
        if len(documents) > 1:
            raise Invalid((documents[1].line, "a second YAML document starts here. Join the two into one."))
        return documents[0] if documents else Node(None, 1)

    def spend(self, values: int, depth: int) -> None:
        self.count += values
        self.deepest = max(self.deepest, depth)
        if self.count > limits.VALUES:
            raise Invalid((self.line, f"with its aliases expanded, the config passes {limits.VALUES:,} values."))
        if depth > limits.NESTING:
            raise Invalid((self.line, f"this is nested deeper than the limit of {limits.NESTING} levels."))

    def node(self, event: Any, depth: int) -> Node:
        line = self.line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise Invalid((line, f"the alias *{event.anchor} has no finished anchor above it. Quote a glob."))
            node, values, height = self.anchors[event.anchor]
            self.spend(values, depth + height)
            return node
        count, deepest, self.deepest = self.count, self.deepest, depth
        self.spend(_weight(getattr(event, "value", "")), depth)
        tag = (event.tag or "").removeprefix("tag:yaml.org,2002:")
        if tag not in ("", "!", "str", "int", "float", "bool", "null", "seq", "map"):
            self.problems.append((line, f"the tag '{tag}' is not supported."))
        if isinstance(event, yaml.ScalarEvent):
            if re.search("[\0\ud800-\udfff]", event.value):
                raise Invalid((line, f"this holds an escape that is no character.{BACKSLASH_HINT}"))
            is_text = tag in ("str", "!") or (event.style and not tag)
            node = Node(event.value if is_text else scalar(event.value), line, event.value)
        else:
            items = []
            while not isinstance(child := next(self.events), yaml.CollectionEndEvent):
                items.append(self.node(child, depth + 1))
            node = Node(self.mapping(items) if isinstance(event, yaml.MappingStartEvent) else items, line)
        if event.anchor:
            self.anchors[event.anchor] = node, self.count - count, self.deepest - depth
        self.deepest = max(self.deepest, deepest)
        return node

    def mapping(self, items: list[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, value in zip(items[::2], items[1::2], strict=True):
            if key.text is None:
                self.problems.append((key.line, "a key must be text."))
            elif key.text == "<<":
                for other in value.value if isinstance(value.value, list) else [value]:
                    if isinstance(other.value, dict):
                        merged |= {name: node for name, node in other.value.items() if name not in merged}
                    else:
                        self.problems.append((key.line, "'<<' merges a mapping, or a list of mappings."))
            elif key.text in own:
                self.problems.append((key.line, f"duplicate key '{key.text}', first set on line {own[key.text].line}."))
            else:
                own[key.text] = replace(value, line=key.line)
        return merged | own
