"""The inputs and outputs of a file that an exporter has just written."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

from ..pairing import pair_names


class Interface(NamedTuple):
    inputs: dict[str, Any]  # the tensor type of each
    outputs: list[str]

    def names_for(self, wanted: Sequence[str]) -> list[str]:
        """The file's names for the call's inputs. Where they do not pair, the judge is to say what the file lacks."""
        paired = pair_names(wanted, self.inputs) or {}
        return [paired.get(name, name) for name in wanted]

    def dtype(self, name: str) -> str | None:
        import onnx

        if name not in self.inputs:
            return None
        return str(onnx.helper.tensor_dtype_to_np_dtype(self.inputs[name].elem_type).name)


def read(path: str) -> Interface:
    import onnx

    graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = {each.name: each.type.tensor_type for each in graph.input if each.name not in weights}
    return Interface(inputs, [each.name for each in graph.output])


def channels_first(shape: Sequence[Any]) -> list[Any]:
    batch, height, width, channels = shape
    return [batch, channels, height, width]
