"""Run TorchScript one node at a time. Its own interpreter is native code, in which a recorder sees no call."""

from __future__ import annotations

import collections
import functools
import operator
import re
import types
from dataclasses import dataclass
from typing import Any, Callable, Protocol, Tuple

import torch

from ... import frames

Lines = Tuple[Tuple[str, int], ...]  # paths and line numbers, innermost first


class Unreadable(Exception):
    """The graph holds a node that only torch's own interpreter can run."""


@dataclass(frozen=True)
class Site:
    """Where in the scripted code a node is."""

    lines: Lines = ()
    module: tuple[str, ...] = ()  # the path from the module that Python called


IN_PYTHON = Site()


class Watcher(Protocol):
    def call_op(self, name: str, op: Any, args: Any, kwargs: Any, site: Site) -> Any:
        """Call a torch op on behalf of a node."""

    def assigned(self, attribute: str, site: Site) -> None:
        """A node has set this attribute of the module at `site`."""


def _append(items: list[Any], item: Any) -> list[Any]:
    items.append(item)
    return items


def _slice(items: Any, start: int | None, end: int | None, step: int) -> Any:
    return items[start:end:step]


def _size(tensor: Any, *axis: int) -> Any:
    if axis:
        return tensor.size(*axis)
    return list(tensor.size())


def _nothing(*arguments: Any) -> None:
    return None


# Nodes that compute no tensor.
PLAIN: dict[str, Callable[..., Any]] = {
    "prim::ListConstruct": lambda *items: list(items),
    "prim::DictConstruct": lambda *items: dict(zip(items[::2], items[1::2])),
    "prim::TupleIndex": operator.getitem,
    "prim::unchecked_cast": lambda value: value,
    "prim::CreateObject": types.SimpleNamespace,
    "prim::Uninitialized": _nothing,
    "prim::Print": _nothing,
    "aten::warn": _nothing,
    "aten::__is__": operator.is_,
    "aten::__isnot__": operator.is_not,
    "aten::format": lambda text, *parts: text.format(*parts),
    "aten::size": _size,
    "aten::dim": lambda tensor: tensor.dim(),
    "aten::len": len,
}
# By way of torch.ops, a list or a dict would be copied, and a write to it lost.
ON_CONTAINERS: dict[str, Callable[..., Any]] = {
    "aten::append": _append,
    "aten::extend": list.extend,
    "aten::insert": list.insert,
    "aten::reverse": list.reverse,
    "aten::pop": lambda items, *key: items.pop(*key),
    "aten::get": dict.get,
    "aten::keys": list,
    "aten::values": lambda entries: list(entries.values()),
    "aten::items": lambda entries: list(entries.items()),
    "aten::list": list,
    "aten::slice": _slice,
    "aten::add": operator.add,
    "aten::add_": operator.iadd,
    "aten::mul": operator.mul,
    "aten::__getitem__": operator.getitem,
    "aten::__contains__": operator.contains,
    "aten::_set_item": operator.setitem,
}
# torch.ops cannot take a list whose type the schema leaves open.
FROM_LISTS = {"aten::tensor": torch.tensor, "aten::as_tensor": torch.as_tensor}
UNPACKING = ("prim::ListUnpack", "prim::TupleUnpack")


class Interpreter:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._paths: dict[int, tuple[Any, tuple[str, ...]]] = {}  # of submodules, which are held so that ids last

    def call(self, script: Any, args: Any, kwargs: Any) -> Any:
        """`script` is a scripted or traced function, or a method of such a module."""
        values = list(args)
        if isinstance(script, torch._C.ScriptMethod):
            values.insert(0, script.owner)
        for parameter in script.schema.arguments[len(values) :]:
            values.append(kwargs.get(parameter.name, parameter.default_value))
        return self._graph(_as_first_seen(script.graph), values, IN_PYTHON)

    def _graph(self, graph: Any, values: list[Any], site: Site) -> Any:
        (result,) = self._block(graph, values, {}, site)
        return result

    def _block(self, block: Any, values: list[Any], known: dict[int, Any], site: Site) -> list[Any]:
        known.update(zip(_ids(block.inputs()), values))
        for node in block.nodes():
            arguments = [known[each] for each in _ids(node.inputs())]
            known.update(zip(_ids(node.outputs()), self._node(node, arguments, known, site)))
        return [known[each] for each in _ids(block.outputs())]

    def _node(self, node: Any, arguments: list[Any], known: dict[int, Any], site: Site) -> list[Any]:
        kind = node.kind()
        if kind == "prim::If":
            then_block, else_block = node.blocks()
            return self._block(then_block if arguments[0] else else_block, [], known, site)
        if kind == "prim::Loop":
            return self._loop(node, arguments, known, site)
        if kind in UNPACKING:
            return list(arguments[0])
        result = self._result(node, arguments, site)
        if node.outputsSize() > 1:
            return list(result)
        return [result]

    def _loop(self, node: Any, arguments: list[Any], known: dict[int, Any], site: Site) -> list[Any]:
        (body,) = node.blocks()
        most, goes_on, *carried = arguments
        turn = 0
        while goes_on and turn < most:
            goes_on, *carried = self._block(body, [turn, *carried], known, site)
            turn += 1
        return carried

    def _result(self, node: Any, arguments: list[Any], site: Site) -> Any:
        kind = node.kind()
        if kind == "prim::Constant":
            return _constant(node)
        if kind == "prim::GetAttr":
            return self._attribute(arguments[0], node.s("name"))
        if kind == "prim::TupleConstruct":
            return _tuple(node, arguments)
        if kind in PLAIN:
            return PLAIN[kind](*arguments)
        if kind in ON_CONTAINERS and isinstance(arguments[0], (list, dict)):
            return ON_CONTAINERS[kind](*arguments)
        here = Site((*lines_of(node), *site.lines), site.module)
        if kind == "prim::SetAttr":
            lines = lines_of(node) or lines_of(node.inputsAt(1).node())  # torch gives an assignment no line
            self._watcher.assigned(node.s("name"), Site((*lines, *site.lines), self._path(arguments[0])))
            return setattr(arguments[0], node.s("name"), arguments[1])
        if kind in ("prim::CallMethod", "prim::CallFunction"):
            return self._enter(node, arguments, here)
        return self._op(node, arguments, here)

    def _attribute(self, owner: Any, name: str) -> Any:
        value = getattr(owner, name)
        if isinstance(value, torch.ScriptObject):
            self._paths[id(value)] = value, (*self._path(owner), name)
        return value

    def _path(self, module: Any) -> tuple[str, ...]:
        return self._paths.get(id(module), (module, ()))[1]

    def _enter(self, node: Any, arguments: list[Any], site: Site) -> Any:
        """Calls are followed, not inlined, so that a node of torch's own code gets the line that calls it."""
        if isinstance(arguments[0], torch.ScriptObject):
            method = arguments[0]._get_method(node.s("name"))
            return self._graph(_as_first_seen(method.graph), arguments, Site(site.lines, self._path(arguments[0])))
        return self._graph(_callee(node), arguments, site)

    def _op(self, node: Any, arguments: list[Any], site: Site) -> Any:
        if node.schema() == "(no schema)":
            raise Unreadable(f"it holds a {node.kind()}")
        op = _overload(node.schema())
        args, kwargs = [], {}
        for parameter, value in zip(op._schema.arguments, arguments):
            if isinstance(value, int) and "ScalarType" in str(getattr(parameter, "real_type", "")):
                value = _dtype(value)
            if parameter.kwarg_only:
                kwargs[parameter.name] = value
            else:
                args.append(value)
        return self._watcher.call_op(str(op), FROM_LISTS.get(node.kind(), op), tuple(args), kwargs, site)


def lines_of(node: Any) -> list[tuple[str, int]]:
    """Innermost first. A traced node has the whole stack, and a scripted one its own line."""
    text = node.sourceRange()
    traced = [(path, int(line)) for path, line in re.findall(r"^(.+?)\((\d+)\): ", text, re.MULTILINE)]
    return traced or frames.in_text(text)


def _ids(values: Any) -> list[int]:
    return [value.unique() for value in values]


def _constant(node: Any) -> Any:
    if node.output().type().kind() == "FunctionType":  # Python cannot hold it; see _callee
        return None
    return node.output().toIValue()


def _tuple(node: Any, items: list[Any]) -> tuple[Any, ...]:
    """Python may read a named tuple by its fields, which are only in the text of its type."""
    text = node.output().type().str()
    if not text.startswith("NamedTuple("):
        return tuple(items)
    inside = text[len("NamedTuple(") : -1]
    while "(" in inside:  # the fields of a tuple within it
        inside = re.sub(r"\([^()]*\)", "", inside)
    made: tuple[Any, ...] = _named_tuple(tuple(re.findall(r"(\w+) : ", inside)))(*items)
    return made


@functools.lru_cache(maxsize=None)
def _named_tuple(fields: tuple[str, ...]) -> Any:
    return collections.namedtuple("Result", fields)


@functools.lru_cache(maxsize=None)
def _as_first_seen(graph: Any) -> Any:
    """The exporter rewrites a module's graph in place, and every recording of a sample must have the same ops."""
    return graph.copy()


@functools.lru_cache(maxsize=None)
def _callee(call: Any) -> Any:
    """The graph that a node calls, with the node's inputs. Inlining the lone call is the only way to reach it."""
    graph = torch._C.Graph()
    copies = {}
    for value in call.inputs():
        copies[value.unique()] = graph.addInput().setType(value.type())
        if value.type().kind() == "FunctionType":
            copies[value.unique()] = graph.appendNode(graph.createClone(value.node(), _nothing)).output()
    clone = graph.appendNode(graph.createClone(call, lambda value: copies[value.unique()]))
    graph.registerOutput(clone.output())
    torch._C._jit_pass_inline(graph)
    return graph


@functools.lru_cache(maxsize=None)
def _overload(schema: str) -> Any:
    namespace, _, name = schema.partition("(")[0].partition("::")
    name, _, overload = name.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), name), overload or "default")


@functools.lru_cache(maxsize=None)
def _dtype(number: int) -> Any:
    """TorchScript holds a dtype as a number, in which a float64 shadow would not recognize it."""
    with torch._C.DisableTorchFunction():  # this is no op of the model
        return torch.ops.aten.empty.memory_format([0], dtype=number).dtype
