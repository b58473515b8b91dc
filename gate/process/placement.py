"""Which processes a model needs, and in which interpreters. gate/run/placement.py decides it."""

from dataclasses import dataclass

from gate.process.interpreters import Interpreter
from gate.process.needs import Need


@dataclass(frozen=True)
class Placement:
    """The processes of one model by job: `judge`, `reference` (the onnxruntime that runs ONNX sources),
    `runtime:ID` for each runtime, and `source` and `steps` where the model needs them."""

    needs: dict[str, Need]
    interpreters: tuple[Interpreter, ...]
