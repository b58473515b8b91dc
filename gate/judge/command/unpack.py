"""Read a file in onnxruntime's own format, .ort, which only onnxruntime can."""

import onnx

from gate.judge.execute.processes import Workers
from gate.judge.execute.runner import RunFailure
from gate.judge.execute.runtime_worker import RuntimeWorker
from gate.judge.graph import files
from gate.judge.stop import Stop
from gate.model.plan import Runtime
from gate.process.job import Job
from gate.worker import protocol, values


def as_onnx(job: Job, workers: Workers, path: str) -> str | None:
    """The path of its graph as ONNX. None for any other file, and for one that does not load."""
    if not path.lower().endswith(".ort"):
        return None
    target = values.Store(job.scratch).new_path(".onnx")
    plain = Runtime()
    libraries = tuple(library for each in job.model.runtimes if each.name == plain.name for library in each.libraries)
    with workers.for_one_file():
        try:
            runtime = RuntimeWorker(Runtime(libraries=libraries), workers, "reference", job)
            runtime.call("load", protocol.UNPACK, protocol.Unpack(path=path, target=target))
        except (RunFailure, Stop):
            return None
    model = onnx.load(target, load_external_data=False)
    used = {"", *(node.domain for node in files.all_nodes(model))}
    imports = [entry for entry in model.opset_import if entry.domain in used]  # it lists all that it knows
    del model.opset_import[:]
    model.opset_import.extend(imports)
    model.graph.name = model.graph.name or "graph"
    onnx.save(model, target)
    return target
