"""YAML to a tree of values that remember their lines. Scalars read as in YAML 1.2."""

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
TAGS = ("", "!", "str", "int", "float", "bool", "null", "seq", "map")
BACKSLASH_HINT = " In double quotes a backslash starts an escape: use single quotes, or forward slashes."


Problem = tuple[int, str]  # a line, and what is wrong there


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

    def as_list(self) -> "list[Node]":
        """A lone item stands for a list of one."""
        if isinstance(self.value, list):
            return self.value
        return [self]

    def as_mapping(self) -> "dict[str, Node]":
        """Empty for what is no mapping."""
        if isinstance(self.value, dict):
            return self.value
        return {}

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
    """Containers gather the problems of their items, so that all are shown at once."""

    def __init__(self, *problems: Problem) -> None:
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
    if SPECIAL_FLOAT.fullmatch(text):
        return float(text.replace(".", ""))
    return text


def read(data: bytes) -> tuple[Node, list[Problem]]:
    """The document, and those of its problems that do not stop it from being read."""
    reader = _Reader(data)
    try:
        return reader.document(), reader.problems
    except yaml.reader.ReaderError as error:
        raise Invalid(_character_problem(error, data)) from None
    except yaml.MarkedYAMLError as error:
        raise Invalid(*reader.problems, _syntax_problem(error, data)) from None
    except (ValueError, OverflowError) as error:  # PyYAML lets these out of malformed escapes
        raise Invalid((reader.line, f"this is not valid YAML: {error}.")) from None


def _character_problem(error: yaml.reader.ReaderError, data: bytes) -> Problem:
    line = data.count(b"\n", 0, error.position) + 1
    if "characters are not allowed" in error.reason:
        character = f"U+{error.character:04X}"
        return line, f"YAML does not allow the character {character}. Remove it, and save the file as UTF-8."
    return line, "this is not UTF-8 or UTF-16 text. Save the file as UTF-8."


def _syntax_problem(error: yaml.MarkedYAMLError, data: bytes) -> Problem:
    mark = error.problem_mark or error.context_mark
    is_inside_something = re.search("flow (seq|map)|quoted|simple key", error.context or "")
    if is_inside_something and "escape" not in str(error.problem):
        mark = error.context_mark  # an unclosed quote or bracket is noticed far below the line that opened it
    number = mark.line + 1 if mark else 1
    message = ", ".join(filter(None, (error.context, error.problem)))
    hint = _hint(message, data.split(b"\n"), number)
    return number, f"this is not valid YAML: {message}.{hint}"


def _hint(message: str, lines: list[bytes], number: int) -> str:
    """For the usual causes of a syntax error on that line, which PyYAML's own words do not reveal."""
    line = b"".join(lines[number - 1 : number])
    if any(each.startswith(b"<<<<<<< ") for each in lines):
        return " The file holds an unresolved merge conflict."
    if re.match(rb" *\t", line):
        return " Indent with spaces."
    if b'"' in line and b"\\" in line:
        return BACKSLASH_HINT
    if b"```" in line:
        return " Remove the Markdown fence."
    for earlier, text in reversed(list(enumerate(lines[:number], 1))):
        before_comment = text.partition(b"#")[0]
        if "\N{NO-BREAK SPACE}".encode() in before_comment:
            return f" Line {earlier} holds a no-break space: type a plain one."
    if "alias" in message:
        return " Quote a glob that starts with *."
    return ""


def _scalar_node(event: yaml.ScalarEvent, tag: str, line: int) -> Node:
    if re.search("[\0\ud800-\udfff]", event.value):
        raise Invalid((line, f"this holds an escape that is no character.{BACKSLASH_HINT}"))
    starts_the_line = not event.style and event.start_mark is not None and event.start_mark.column == 0
    if starts_the_line and event.value.startswith("\N{NO-BREAK SPACE}"):
        raise Invalid((line, "this line is indented with no-break spaces, as on a web page. Type plain ones."))
    is_quoted = event.style and not tag
    if is_quoted or tag in ("str", "!"):
        return Node(event.value, line, event.value)
    return Node(scalar(event.value), line, event.value)


class _Reader:
    """Works on parser events, so that depth and aliases are bounded before anything is built."""

    def __init__(self, data: bytes) -> None:
        self.events = yaml.parse(data, LOADER)
        self.anchors: dict[str, tuple[Node, int, int]] = {}  # node, values in it, its own depth
        self.problems: list[Problem] = []
        self.count = self.deepest = 0
        self.line = 1

    def document(self) -> Node:
        documents = []
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                root = self.node(next(self.events), 0)
                if root.value is not None:
                    documents.append(root)
        if not documents:
            return Node(None, 1)
        if len(documents) > 1:
            raise Invalid((documents[1].line, "a second YAML document starts here. Join the two into one."))
        return documents[0]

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
            return self.alias(event, depth)
        count_before, deepest_before = self.count, self.deepest
        self.deepest = depth  # so that it measures this node alone, for its anchor
        self.spend(_weight(getattr(event, "value", "")), depth)
        tag = (event.tag or "").removeprefix("tag:yaml.org,2002:")
        if tag not in TAGS:
            self.problems.append((line, f"the tag '{tag}' is not supported."))
        if isinstance(event, yaml.ScalarEvent):
            node = _scalar_node(event, tag, line)
        elif isinstance(event, yaml.MappingStartEvent):
            node = Node(self.mapping(self.items(depth + 1)), line)
        else:
            node = Node(self.items(depth + 1), line)
        if event.anchor:
            self.anchors[event.anchor] = node, self.count - count_before, self.deepest - depth
        self.deepest = max(self.deepest, deepest_before)
        return node

    def alias(self, event: Any, depth: int) -> Node:
        if event.anchor not in self.anchors:
            raise Invalid((self.line, f"the alias *{event.anchor} has no finished anchor above it. Quote a glob."))
        node, values, height = self.anchors[event.anchor]
        self.spend(values, depth + height)
        return node

    def items(self, depth: int) -> list[Node]:
        items = []
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            items.append(self.node(event, depth))
        return items

    def mapping(self, items: list[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, value in zip(items[::2], items[1::2], strict=True):
            if key.text is None:
                self.problems.append((key.line, "a key must be text."))
            elif key.text == "<<":
                for other in value.as_list():
                    if isinstance(other.value, dict):
                        merged |= {name: node for name, node in other.value.items() if name not in merged}
                    else:
                        self.problems.append((key.line, "'<<' merges a mapping, or a list of mappings."))
            elif key.text in own:
                self.problems.append((key.line, f"duplicate key '{key.text}', first set on line {own[key.text].line}."))
            else:
                own[key.text] = replace(value, line=key.line)
        return merged | own
