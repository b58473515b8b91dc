"""Change the user's own call of `torch.onnx.export`: a setting, the mode, or a tensor that is passed twice."""

import ast
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from packaging.version import Version

from gate.fix.change import Change, Edit
from gate.fix.code import Code
from gate.fix.settings import Setting
from gate.model.result import File

EXPORTERS = ("torch.onnx.export", "torch.onnx.utils.export")
DYNAMO_BY_DEFAULT = (2, 9)  # from this torch on
ONLY_FOR_DYNAMO = ("dynamic_shapes", "custom_translation_table")  # the tracer would drop them without a word


@dataclass(frozen=True)
class ExportCall:
    code: Code
    node: ast.Call

    def literal(self, keyword: str) -> Any:
        """None where the call lacks it, or computes it."""
        node = self._keyword(keyword)
        return node.value if isinstance(node, ast.Constant) else None

    def exporter(self, torch_version: str | None) -> str | None:
        if self._keyword("dynamo"):
            return {True: "dynamo", False: "torchscript"}.get(self.literal("dynamo"))
        return torch_version and ("dynamo" if Version(torch_version).release >= DYNAMO_BY_DEFAULT else "torchscript")

    def with_setting(self, setting: Setting, before: File | None) -> Change | None:
        """`before` is the file that it makes now. The two exporters make up other names, which its users rely on."""
        values: dict[str, Any] = {"opset_version": setting.opset, "optimize": setting.optimize}
        if setting.exporter:
            if any(map(self._keyword, ONLY_FOR_DYNAMO)):
                return None
            values["dynamo"] = setting.exporter == "dynamo"
            for keyword, ports in (
                {"input_names": before.inputs, "output_names": before.outputs}.items() if before else ()
            ):
                if not self._keyword(keyword):
                    values[keyword] = [port.name for port in ports if not port.has_default]
        texts = {key: _written(value) for key, value in values.items() if value is not None}
        edits = [self._edit(old, texts.pop(key)) for key in list(texts) if (old := self._keyword(key))]
        if texts:
            edits.append(self._addition([f"{key}={text}" for key, text in texts.items()]))
        return self._change(setting.title, edits)

    def with_other_arguments(self) -> Iterator[Change]:
        example = self.node.args[1] if len(self.node.args) > 1 else self._keyword("args")
        items = [each for each in getattr(example, "elts", ()) if isinstance(each, ast.Name)]
        again = [each for at, each in enumerate(items) if any(each.id == other.id for other in items[:at])]
        if again:
            yield self._change("pass each tensor once", [self._edit(each, f"{each.id}.clone()") for each in again])
        if mode := self._keyword("training"):
            yield self._change("export in eval mode", [self._edit(mode, "torch.onnx.TrainingMode.EVAL")])

    def in_eval_mode(self) -> Iterator[Change]:
        for model in self.node.args[:1]:
            if isinstance(model, ast.Name | ast.Attribute | ast.Call):
                yield self._change("export in eval mode", [self._edit(model, f"{self.code.text_of(model)}.eval()")])

    def _keyword(self, name: str) -> ast.expr | None:
        return next((each.value for each in self.node.keywords if each.arg == name), None)

    def _edit(self, node: ast.expr, text: str) -> Edit:
        return Edit(self.code.file, *self.code.span(node), text)

    def _addition(self, keywords: list[str]) -> Edit:
        """Before the first keyword, or else before the closing parenthesis."""
        code = self.code
        if self.node.keywords:
            first = self.node.keywords[0]
            has_own_line = first.col_offset == len(code.indent_of(first))
            separator = f",\n{code.indent_of(first)}" if has_own_line else ", "
            at = code.span(first)[0]
            return Edit(code.file, at, at, "".join(each + separator for each in keywords))
        end = code.span(self.node)[1] - 1
        has_comma = "," in code.text[code.span(self.node.args[-1])[1] : end].partition("#")[0]
        return Edit(code.file, end, end, ("" if has_comma else ", ") + ", ".join(keywords))

    def _change(self, title: str, edits: list[Edit]) -> Change:
        return Change(f"{title}, at {self.code.file}:{self.node.lineno}", tuple(edits))


def within(code: Code, node: ast.AST) -> ExportCall | None:
    """The only one in that statement or function."""
    calls = [each for each in ast.walk(node) if isinstance(each, ast.Call) and code.full_name(each.func) in EXPORTERS]
    return ExportCall(code, calls[0]) if len(calls) == 1 else None


def _written(value: Any) -> str:
    return json.dumps(value) if isinstance(value, list) else repr(value)
