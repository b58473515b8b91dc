"""The changes that may mend one failed op, the smallest first."""

import ast
import contextlib
import re
from collections.abc import Iterator, Sequence

from gate.fix import branches, calls, export_call, export_key, frozen, settings
from gate.fix.change import Change
from gate.fix.code import Code
from gate.fix.export_call import ExportCall
from gate.fix.files import Files
from gate.model.plan import Model
from gate.model.result import ModelResult, Op, Source

MOST_LINES = 4  # of one op
BRANCHES = re.compile(r"\b(if|elif|while)\b")
MAY_BE_CAPTURE = ("capture", None)  # layers
DIFFER_IN_TRAINING = ("Dropout", "BatchNormalization", "ReduceMean")  # the last is of a decomposed batch norm


class Candidates:
    def __init__(self, files: Files, config: str | None) -> None:
        """`config` is its name among those files; there is none for a command on the command line."""
        self._files, self._config = files, config
        self._code: dict[str, Code | None] = {}

    def for_op(self, model: Model, result: ModelResult, op: Op) -> list[Change]:
        """The op and the result have their lines as in the unchanged files. A tie goes to the model's own code."""
        is_users_file = model.exported and not model.command
        if op.step or is_users_file:
            return []
        call = self._export_call(model, result)
        exporter = result.exporter or (call.exporter(result.versions.get("torch")) if call else None)
        found = list(self._rewrites(op, is_dynamo=exporter == "dynamo")) if exporter else []
        opset = call.literal("opset_version") if call else model.export.opset
        others = list(settings.worth_trying(op, exporter, opset))
        if _is_a_refused_branch(op):  # the tracer would freeze it, which shows only if a sample takes both sides
            others = [setting for setting in others if setting.exporter != "torchscript"]
        if call:
            found += _of_the_call(call, result, op, others)
        elif self._config and not (model.command or model.export.call):
            text = self._files.read(self._config) or ""
            found += filter(None, (export_key.change(self._config, text, model, setting) for setting in others))
        return sorted(dict.fromkeys(found), key=lambda change: change.size)

    def _rewrites(self, op: Op, *, is_dynamo: bool) -> Iterator[Change]:
        for source, code, statement in self._located(op.sources)[:MOST_LINES]:
            if op.layer == "runtime-optimizer":
                yield from calls.unfused(code, statement)
                continue
            equivalents = list(calls.with_equivalents(code, statement, source))
            yield from equivalents
            if op.layer in MAY_BE_CAPTURE:
                yield from frozen.thawed(code, statement, is_dynamo=is_dynamo)
                yield from branches.rewritten(code, statement, is_dynamo=is_dynamo)
            may_lack_a_kernel = op.layer != "capture" and op.nodes and op.max_abs_error is None
            if may_lack_a_kernel and not equivalents:  # another type may cost digits
                yield from calls.in_another_type(code, statement, source)

    def _export_call(self, model: Model, result: ModelResult) -> ExportCall | None:
        for _, code, statement in self._located([result.exported_at] if result.exported_at else []):
            return export_call.within(code, statement)
        file, _, name = (model.export.call or "").rpartition(":")
        own = self._read(file if file.endswith(".py") else f"{file.replace('.', '/')}.py")
        for node in own.tree.body if own else ():
            if own and isinstance(node, ast.FunctionDef) and node.name == name:
                return export_call.within(own, node)
        return None

    def _located(self, sources: Sequence[Source]) -> list[tuple[Source, Code, ast.stmt]]:
        """Those that are at a line of the repository's Python files."""
        found = []
        for source in dict.fromkeys(sources):
            code = self._read(source.file) if source.file and source.file.endswith(".py") else None
            if code and source.line and (statement := code.statement_at(source.line)):
                found.append((source, code, statement))
        return found

    def _read(self, file: str) -> Code | None:
        if file not in self._code:
            self._code[file] = None
            if (text := self._files.read(file)) is not None:
                with contextlib.suppress(SyntaxError):  # the project's Python may be newer than ours
                    self._code[file] = Code(file, text)
        return self._code[file]


def _of_the_call(call: ExportCall, result: ModelResult, op: Op, others: Sequence[settings.Setting]) -> Iterator[Change]:
    if op.layer in MAY_BE_CAPTURE:
        yield from call.with_other_arguments()
    if any(node.op_type in DIFFER_IN_TRAINING for node in op.nodes):
        yield from call.in_eval_mode()
    yield from filter(None, (call.with_setting(setting, result.file) for setting in others))


def _is_a_refused_branch(op: Op) -> bool:
    """By its text, which a line of a library has too."""
    return op.layer == "capture" and not op.nodes and any(BRANCHES.search(each.code or "") for each in op.sources)
