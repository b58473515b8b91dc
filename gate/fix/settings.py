"""The settings of an export that are worth trying, wherever they are then written."""

from collections.abc import Iterator
from dataclasses import dataclass

from gate.model.result import Op

NEWEST_OPSET = {"dynamo": 23, "torchscript": 20}
OTHER = {"dynamo": "torchscript", "torchscript": "dynamo"}
LOWEST_OF_DYNAMO = 18


@dataclass(frozen=True)
class Setting:
    title: str
    exporter: str | None = None
    opset: int | None = None
    optimize: bool | None = None


def worth_trying(op: Op, exporter: str | None, opset: int | None) -> Iterator[Setting]:
    """`exporter` is torch's that is in use, and `opset` the one that is asked for."""
    if op.opset:
        yield Setting(f"export at opset {op.opset}", opset=op.opset)
    if exporter not in OTHER:
        return
    if op.layer == "exporter-optimizer":
        yield Setting("turn the exporter's optimizer off", optimize=False)
    is_too_low = exporter == "torchscript" and opset is not None and opset < LOWEST_OF_DYNAMO
    other = OTHER[exporter]
    yield Setting(f"export with {other}", other, LOWEST_OF_DYNAMO if is_too_low else None)
    newest = NEWEST_OPSET[exporter]
    if op.layer != "capture" and not op.opset and (opset or 0) < newest:
        yield Setting(f"export at opset {newest}", opset=newest)
