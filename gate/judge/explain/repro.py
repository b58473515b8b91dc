"""A folder that shows one failed op to someone who has only onnx and onnxruntime."""

import dataclasses
import json
import os
import shutil
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from gate.judge.align.alignment import Alignment
from gate.judge.decide.observation import Proof
from gate.judge.graph import checker, files, subgraph
from gate.judge.graph.load import Graph
from gate.judge.observe.op import ObservedOp
from gate.model.plan import Runtime
from gate.model.result import Applied, Op
from gate.names import file_name
from gate.worker import values
from gate.worker.protocol import Feed, Ref
from gate.worker.redaction import redact

SCRIPT = os.path.join(os.path.dirname(__file__), "repro_check.py")
SCRIPTED = ("onnxruntime", "openvino")  # the runtimes that it can use
CPU = "CPUExecutionProvider"
LARGEST = 1 << 30  # bytes of weights
DEFAULT_TOLERANCE = Applied("automatic", 1e-4, 1e-6)  # for a failure that compared no magnitudes


def write(out: str, failed: ObservedOp, op: Op, versions: Mapping[str, str], runtime: Runtime) -> str | None:
    """Returns the folder, relative to `out`; None where the failure has no model to show it."""
    alignment, fault = failed.aligned.alignment, failed.verdict.basis.about
    graph = alignment.graph
    proof = failed.verdict.basis.proof or Proof(failed.region.results, failed.region.nodes)
    needed = graph.needs(proof.nodes)
    if not all(name in alignment.fed for name in needed) or subgraph.weight_bytes(graph, needed) > LARGEST:
        return None
    same_dtype = not (alignment.matcher.rules.lenient or alignment.matcher.rules.budget)
    expected = proof.expected or _expected(alignment, proof.results, same_dtype)
    model, feed = _model(alignment, proof, expected)
    if fault in ("run in file", "run when optimized"):
        _declare_as_the_file_does(model, graph)
    if fault == "checker":
        checker.declare(model, graph, proof.nodes)
    relative = _free_folder(out, op)
    folder = os.path.join(out, relative)
    _write_data(os.path.join(folder, "test_data_set_0"), feed, expected)
    onnx.save(model, os.path.join(folder, "model.onnx"))
    shutil.copyfile(SCRIPT, os.path.join(folder, "check.py"))
    tolerance = op.tolerance or DEFAULT_TOLERANCE
    settings = {
        "rtol": tolerance.rtol,
        "atol": tolerance.atol,
        "optimize": fault in ("fusion", "run when optimized"),
        "checker": fault == "checker",
        "same_dtype": same_dtype,
        "runtime": dataclasses.asdict(runtime if runtime.name in SCRIPTED else Runtime(provider=CPU)),
    }
    readme = redact(_readme(op, versions, runtime))
    for name, text in (("settings.json", json.dumps(settings, indent=1)), ("README.md", readme)):
        with open(os.path.join(folder, name), "w", encoding="utf-8") as file:
            file.write(text + "\n")
    return relative


def _expected(alignment: Alignment, results: list[str], same_dtype: bool) -> Feed:
    expected = {}
    for name in results:
        if same_dtype and name in alignment.pairs:
            expected[name] = alignment.trace.values[alignment.pairs[name].tensor]
        elif name in alignment.fed:
            expected[name] = alignment.fed[name]
    return expected


def _model(alignment: Alignment, proof: Proof, expected: Feed) -> tuple[onnx.ModelProto, Feed]:
    outputs = list(expected) or alignment.graph.writes[proof.nodes[-1]]
    model, feed = subgraph.faithful(
        alignment.graph, proof.nodes, alignment.with_values(proof.given), outputs, embed=True
    )
    for node in files.all_nodes(model):  # exporters put stack traces here, with the user's paths and code
        node.ClearField("doc_string")
        node.ClearField("metadata_props")
    for output in model.graph.output:
        _give_rank(output, alignment.made.get(output.name) or expected.get(output.name))
    return model, feed


def _declare_as_the_file_does(model: onnx.ModelProto, graph: Graph) -> None:
    """A runtime plans its memory by the declared shapes, and by which axes share a name."""
    for value in (*model.graph.input, *model.graph.output):
        if value.name in graph.types:
            value.type.CopyFrom(graph.types[value.name])
    made = {name for node in model.graph.node for name in node.output}
    for value in graph.model.graph.value_info:
        if value.name in made:
            model.graph.value_info.add(name=value.name, type=value.type)


def _free_folder(out: str, op: Op) -> str:
    parts = [op.nodes[-1].name if op.nodes else op.sources[0].op]
    if op.step:
        parts.append(op.step)
    if op.runtime and op.runtime != "onnxruntime":
        parts.append(op.runtime)
    relative = base = f"repro/{file_name('.'.join(parts))}"
    number = 0
    while os.path.exists(os.path.join(out, relative)):
        number += 1
        relative = f"{base}-{number}"
    return relative


def _write_data(folder: str, feed: Feed, expected: Feed) -> None:
    os.makedirs(folder)
    for prefix, tensors in (("input", feed), ("output", expected)):
        for position, (name, ref) in enumerate(tensors.items()):
            with open(os.path.join(folder, f"{prefix}_{position}.pb"), "wb") as file:
                file.write(_proto(values.load(ref), name).SerializeToString())


def _give_rank(output: onnx.ValueInfoProto, ref: Ref) -> None:
    """The checker wants a shape, and sizes would turn a wrong shape into a load error."""
    if ref and "shape" in ref:
        if not output.type.tensor_type.elem_type:
            output.type.CopyFrom(subgraph.value_type(ref, None, shaped=False))
        output.type.tensor_type.shape.SetInParent()
        for _ in ref["shape"]:
            output.type.tensor_type.shape.dim.add()


def _proto(value: Any, name: str) -> Any:
    if isinstance(value, np.ndarray):
        return numpy_helper.from_array(value, name)
    if isinstance(value, list):
        return numpy_helper.from_list(value, name)
    return numpy_helper.from_optional(None, name)


def _readme(op: Op, versions: Mapping[str, str], runtime: Runtime) -> str:
    nodes = ", ".join(dict.fromkeys(node.op_type for node in op.nodes)) or "no node"
    sources = ", ".join(dict.fromkeys(source.op for source in op.sources)) or "an unknown op"
    listed = "\n".join(f"- {name} {version}" for name, version in sorted(versions.items()))
    elsewhere = ""
    package = runtime.name if runtime.name in SCRIPTED else "onnxruntime"
    if runtime.libraries:
        elsewhere = f"\nIt needs the custom ops of {', '.join(runtime.libraries)}: see `settings.json`.\n"
    if op.layer == "runtime" and runtime.name not in SCRIPTED:
        elsewhere = f"\nThe failure is in {op.runtime}: load `model.onnx` there. The script uses onnxruntime.\n"
    return f"""# {sources}, exported as {nodes}

In {op.runtime}: {op.reason}.

`model.onnx` holds only the nodes that show it. `test_data_set_0` has their inputs, and the outputs that the original
gives for those. To see it, with nothing but onnx and {package} installed:

```sh
python check.py
```

It exits 1 while the fault is there.
{elsewhere}
Found with:

{listed}"""
