"""A bad model file or sample fails its own model, by name, and the others get their verdicts."""

import io
import os
import zipfile

import numpy as np
import onnx
import pytest

from tests import support
from tests.support import messages

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"
GOOD = support.mlp().SerializeToString()


def changed(change):
    model = support.mlp()
    change(model)
    return model


def external(location, **entries):
    def move(model):
        weight = model.graph.initializer[0]
        weight.ClearField("raw_data")
        weight.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": location, "length": "512", **entries}.items():
            if value is not None:
                weight.external_data.add(key=key, value=value)

    return changed(move)


def sparse(model):
    values, indices = onnx.numpy_helper.from_array(np.ones(1, "f"), "s"), onnx.numpy_helper.from_array(np.array([0]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [10**9, 10**9]))


def set_weight(**fields):
    return changed(lambda model: [setattr(model.graph.initializer[0], *field) for field in fields.items()])


MODELS = {
    "empty": (b"", "is empty"),
    "truncated": (GOOD[: len(GOOD) // 2], "is truncated"),
    "header_only": (GOOD[:2], "is truncated"),
    "web_page": (b"<!DOCTYPE html><title>404</title>", "is not an ONNX model"),
    "checkpoint": (b"PK\x03\x04" + bytes(100), "is not an ONNX model"),
    "pointer": (POINTER, "git lfs pull"),
    "data_missing": (external("gone.bin"), "'gone.bin', which is missing"),
    "data_truncated": (external("short.bin"), "it has 100 of 512 bytes"),
    "data_truncated_without_length": (external("short.bin", length=None), ""),
    "data_pointer": (external("pointer.bin"), "git lfs pull"),
    "data_above": (external("../secret.bin"), "outside its folder"),
    "data_absolute": (external("/dev/zero"), "outside its folder"),
    "data_linked": (external("link.bin"), "outside its folder"),
    "data_offset": (external("short.bin", offset="-1"), "malformed external data"),
    "data_offset_endless": (external("short.bin", offset="9" * 5000), "malformed external data"),
    "short_weight": (set_weight(raw_data=bytes(7)), "a tensor that cannot be read"),
    "unknown_type": (set_weight(data_type=99), "a tensor that cannot be read"),
    "huge_sparse": (changed(sparse), "cannot be read"),
    "name_not_text": (GOOD.replace(b"active", b"\xffctive"), "is corrupt"),
    "input_type": (changed(lambda m: setattr(m.graph.input[0].type.tensor_type, "elem_type", 93)), "element type 93"),
    "new_opset": (changed(lambda m: setattr(m.opset_import[0], "version", 99)), "opset 99, which is too new"),
    "new_ir": (changed(lambda m: setattr(m, "ir_version", 99)), "IR version 99, which is too new"),
}


class Trap:
    def __reduce__(self):
        return os.mkdir, (os.environ["TRAP"],)


def npz(**arrays):
    np.savez_compressed(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def zipped(name, data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, data)
    return buffer.getvalue()


def header(shape):
    np.lib.format.write_array_header_1_0(
        buffer := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    return buffer.getvalue()


SAMPLE = npz(x=support.random(20, 8))
SAMPLES = {
    "empty": (b"", "is truncated"),
    "truncated": (SAMPLE[:-30], "is truncated"),
    "damaged": (SAMPLE[:200] + bytes(50) + SAMPLE[250:], "cannot be read"),
    "pointer": (POINTER, "git lfs pull"),
    "renamed_npy": (header((1, 8)) + bytes(32), "not an .npz"),
    "no_arrays": (npz(), "holds no arrays"),
    "another_zip": (zipped("archive/data.pkl", b"data"), "'archive/data.pkl', which is not an array"),
    "huge_header": (zipped("x.npy", header((10**9, 10**9))), "cannot be read"),
    "bad_header": (zipped("x.npy", header((1, 8)).replace(b"}", b"(")), "cannot be read"),
    "records": (npz(x=np.zeros(2, [("a", "f4")])), "no ONNX tensor"),
    "dates": (npz(x=np.zeros((2, 8), "datetime64[s]")), "no ONNX tensor"),
    "latin1": (npz(x=np.array([b"caf\xe9"])), "not UTF-8"),
    "objects": (None, "never unpickled"),
}


@pytest.fixture(scope="module")
def outcome(shared_project):
    project, models = shared_project, {"good": {"source": "good.onnx"}}
    project.write("good.onnx", GOOD)
    project.write("secret.bin", bytes(512))
    project.write("files/short.bin", bytes(100))
    project.write("files/pointer.bin", POINTER)
    (project.folder / "files/link.bin").symlink_to("../secret.bin")
    for name, (content, _) in MODELS.items():
        project.write(f"files/{name}.onnx", content)
        models[f"source-{name}"] = {"source": f"files/{name}.onnx"}
        models[f"exported-{name}"] = {"source": "good.onnx", "exported": f"files/{name}.onnx"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRAP", str(project.folder / "unpickled"))
        for name, (content, _) in SAMPLES.items():
            project.write(f"{name}.npz", npz(x=np.array([Trap()])) if content is None else content)
            models[f"samples-{name}"] = {"source": "good.onnx", "samples": f"{name}.npz"}
    models["exported-missing"] = {"source": "good.onnx", "exported": "files/missing.onnx"}
    return project.check(models)


@pytest.mark.parametrize("key", ["source", "exported"])
@pytest.mark.parametrize("name", MODELS)
def test_a_bad_model_file_fails_by_name(outcome, key, name):
    result = outcome[f"{key}-{name}"]
    assert result["status"] == "fail", messages(result)
    assert any(f"files/{name}.onnx" in line and MODELS[name][1] in line for line in messages(result).splitlines())


@pytest.mark.parametrize("key", ["source", "exported"])
def test_a_file_that_is_too_new_says_which_version_would_do(outcome, key):
    assert "or export it with opset 2" in messages(outcome[f"{key}-new_opset"])
    assert "or save it with ir_version 1" in messages(outcome[f"{key}-new_ir"])


def test_an_export_that_was_never_committed_fails(outcome):
    assert "files/missing.onnx cannot be read: No such file" in messages(outcome["exported-missing"])


@pytest.mark.parametrize("name", SAMPLES)
def test_a_bad_sample_fails_by_name(outcome, name):
    result = outcome[f"samples-{name}"]
    assert result["status"] == "fail", messages(result)
    assert f"the sample {name}.npz" in messages(result)
    assert SAMPLES[name][1] in messages(result)


def test_a_sample_is_never_unpickled(outcome, shared_project):
    assert not (shared_project.folder / "unpickled").exists()


def test_the_run_is_whole(outcome):
    assert (outcome.code, outcome["good"]["status"]) == (1, "pass")
    assert "Traceback" not in outcome.stdout + outcome.stderr


def test_no_name_leads_out_of_the_output_folder(project, tmp_path):
    names = [
        "../up",
        "..",
        ".",
        str(tmp_path / "absolute"),
        "a/b",
        "a_b",
        "..\\up",
        "C:\\up",
        "nul",
        "a\nb",
        "模" * 150,
    ]
    wrong = support.mlp("Tanh")
    wrong.graph.node[1].name = "../../../../node"
    project.write("good.onnx", GOOD)
    project.write("wrong.onnx", wrong)
    out = tmp_path / "deep/er/out"
    outcome = project.check(
        {n: {"source": "good.onnx", "exported": "wrong.onnx"} for n in names}, "--no-cache", "--out", out
    )
    repros = {os.path.realpath(op["repro"]) for name in names for op in support.failed_ops(outcome[name])}
    assert (outcome.code, len(repros), all(map(os.path.isdir, repros))) == (1, len(names), True)
    outside = {path.name for path in tmp_path.rglob("*") if out not in path.parents}
    assert outside == {
        "deep",
        "er",
        "out",
        "project",
        "project-report.json",
        "good.onnx",
        "wrong.onnx",
        "onnx-gate.yaml",
    }
