"""Check the ONNX export of a live model, op by op, from a test or a notebook."""

from onnx_gate._check import check
from onnx_gate._result import Result

__all__ = ["Result", "check"]
