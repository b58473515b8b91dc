"""A folder that shows one failed op to someone who has only onnx and onnxruntime."""

import json
import os
import shutil
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from gate.judge import files, pieces, structure
from gate.judge.align.walk import Walk
from gate.judge.ops.verdict import Verdict
from gate.model.result import Op
from gate.names import file_name
from gate.worker import values
from gate.worker.values import Ref

SCRIPT = os.path.join(os.path.dirname(__file__), "repro_check.py")
LARGEST = 1 << 30  # bytes of weights


def write(out: str, walk: Walk, verdict: Verdict, op: Op, versions: Mapping[str, str]) -> str | None:
    """Returns the folder, relative to `out`; None where the failure has no model to show it."""
    graph, region = walk.graph, verdict.shown_by or verdict.region
    needed = graph.needs(region.nodes)
    if not all(name in walk.fed for name in needed) or pieces.weight_bytes(graph, needed) > LARGEST:
        return None
    same_dtype = not (walk.matcher.rules.lenient or walk.matcher.rules.budget)
    expected = {name: walk.fed[name] for name in region.results if name in walk.fed}
    for name in expected.keys() & walk.pairs.keys() if same_dtype else ():
        expected[name] = walk.trace.values[walk.pairs[name].tensor]
    model, feed = pieces.faithful(
        graph, region.nodes, walk.fed, list(expected) or graph.writes[region.nodes[-1]], embed=True
    )
    for node in files.all_nodes(model):  # exporters put stack traces here, with the user's paths and code
        node.ClearField("doc_string")
        node.ClearField("metadata_props")
    for output in model.graph.output:
        _give_rank(output, walk.own.get(output.name) or expected.get(output.name))
    if verdict.cause == "checker":
        structure.declare(model, graph, region.nodes)
    title = op.nodes[-1].name if op.nodes else op.sources[0].op
    parts = [
        title,
        *([op.step] if op.step else []),
        *([op.runtime] if op.runtime and op.runtime != "onnxruntime" else []),
    ]
    relative = base = f"repro/{file_name('.'.join(parts))}"
    while os.path.exists(os.path.join(out, relative)):
        relative = f"{base}-{len(os.listdir(os.path.join(out, 'repro')))}"
    folder = os.path.join(out, relative)
    os.makedirs(data := os.path.join(folder, "test_data_set_0"))
    onnx.save(model, os.path.join(folder, "model.onnx"))
    for prefix, tensors in (("input", feed), ("output", expected)):
        for position, (name, ref) in enumerate(tensors.items()):
            with open(os.path.join(data, f"{prefix}_{position}.pb"), "wb") as file:
                file.write(_proto(values.load(ref), name).SerializeToString())
    shutil.copyfile(SCRIPT, os.path.join(folder, "check.py"))
    settings = {
        "rtol": op.tolerance.rtol if op.tolerance else 1e-4,
        "atol": op.tolerance.atol if op.tolerance else 1e-6,
        "optimize": verdict.cause == "fusion",
        "checker": verdict.cause == "checker",
        "same_dtype": same_dtype,
    }
    for name, text in (("settings.json", json.dumps(settings, indent=1)), ("README.md", _readme(op, versions))):
        with open(os.path.join(folder, name), "w", encoding="utf-8") as note:
            note.write(text + "\n")
    return relative


def _give_rank(output: onnx.ValueInfoProto, ref: Ref) -> None:
    """The checker wants a shape, and sizes would turn a wrong shape into a load error."""
    if ref and "shape" in ref:
        if not output.type.tensor_type.elem_type:
            output.type.CopyFrom(pieces.value_type(ref, None, shaped=False))
        output.type.tensor_type.shape.SetInParent()
        for _ in ref["shape"]:
            output.type.tensor_type.shape.dim.add()


def _proto(value: Any, name: str) -> Any:
    if isinstance(value, np.ndarray):
        return numpy_helper.from_array(value, name)
    return numpy_helper.from_list(value, name) if isinstance(value, list) else numpy_helper.from_optional(None, name)


def _readme(op: Op, versions: Mapping[str, str]) -> str:
    nodes = ", ".join(dict.fromkeys(node.op_type for node in op.nodes)) or "no node"
    sources = ", ".join(dict.fromkeys(source.op for source in op.sources)) or "an unknown op"
    listed = "\n".join(f"- {name} {version}" for name, version in sorted(versions.items()))
    elsewhere = (
        ""
        if op.layer != "runtime" or "onnxruntime" in (op.runtime or "")
        else (f"\nThe failure is in {op.runtime}: load `model.onnx` there. The script uses onnxruntime.\n")
    )
    return f"""# {sources}, exported as {nodes}

In {op.runtime}: {op.reason}.

`model.onnx` holds only the nodes that show it. `test_data_set_0` has their inputs, and the outputs that the original
gives for those. To see it, with nothing but onnx and onnxruntime installed:

```sh
python check.py
```

It exits 1 while the fault is there.
{elsewhere}
Found with:

{listed}"""
