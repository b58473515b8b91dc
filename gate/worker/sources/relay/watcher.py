"""Note where the user's code makes each op, in its span, which Relay's passes keep."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

import tvm
from tvm import relay

from ... import frames
from ...protocol import OpSource

MAKERS = re.compile(r"tvm\.relay\.(qnn\.)?op\.(\w+\.)*_make")  # every op's Python function ends in one of these


def watch() -> None:
    for name, module in list(sys.modules.items()):
        if not MAKERS.fullmatch(name):
            continue
        for key, make in list(vars(module).items()):
            # Those with a capital are constructors, which native code calls by their handle.
            if isinstance(make, tvm.runtime.PackedFunc) and not key[0].isupper():
                setattr(module, key, _spanned(make))


def source(expression: Any) -> OpSource:
    callee = getattr(expression, "op", None)
    op = getattr(callee, "name", None) or getattr(callee, "name_hint", None) or type(expression).__name__.lower()
    span = expression.span
    if span is None or span.source_name is None:
        return {"op": str(op), "name": None}
    origin = str(span.source_name.name)
    if os.path.isabs(origin):
        return frames.op_at(str(op), frames.innermost([(origin, span.line)]))
    if origin and not span.line:  # a frontend's name for the layer
        return {"op": str(op), "name": origin}
    return {"op": str(op), "name": None}


def _spanned(make: Any) -> Any:
    def spanned(*args: Any) -> Any:
        made = make(*args)
        if isinstance(made, relay.Call) and made.span is None:
            for path, line in frames.calling(sys._getframe(1)):
                if os.path.join("tvm", "relay", "frontend") in path:  # it fills in spans of its own
                    break
                if frames.in_repo(path):
                    span = tvm.ir.Span(tvm.ir.SourceName(path), line, line, 0, 0)
                    return relay.Call(made.op, made.args, made.attrs, made.type_args, span)
        return made

    return spanned
