"""Edits keep every other byte of a file, however it was saved."""

import ast
import subprocess
import textwrap

import pytest
import yaml

from gate.errors import GateError
from gate.fix import branches, calls, change, export_call, export_key, frozen
from gate.fix.code import Code
from gate.fix.files import Files
from gate.fix.settings import Setting
from gate.model.plan import Model
from gate.model.result import File, Port, Source

HEAD = "import math\nimport torch\n\n\ndef forward(x, h):\n"
TRACER = Setting("", exporter="torchscript")


def function(body):
    return Code("net.py", HEAD + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ") + "\n")


def new_body(code, found):
    text = change.applied([found], {"net.py": code.text})["net.py"]
    ast.parse(change.applied([found], {"net.py": code.text}, as_twin=True)["net.py"])
    return textwrap.dedent(text.removeprefix(HEAD)).strip()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("return h / len(x)  # mean", "return h / x.shape[0]  # mean"),
        ("return h[: int(x.shape[1] / 2)]", "return h[: (x.shape[1] // 2)]"),
        ("return h * math.sqrt(x.size(1)) ** 2", "return h * (x.size(1) ** 0.5) ** 2"),
        ("return h.view(len(x.shape), 'é' and x.max().item())", "return h.view(len(x.shape), 'é' and x.max())"),
    ],
)
def test_a_frozen_value_is_rewritten_where_it_stands(old, new):
    code = function(old)
    assert new_body(code, next(frozen.thawed(code, code.statement_at(6), is_dynamo=False))) == new


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("if x.sum() > 0:\n    h *= 2\nreturn h", "h = torch.where(x.sum() > 0, h * 2, h)\nreturn h"),
        ("if x.any():\n    return h\nh = -h\nreturn h + 1", "return torch.where(x.any(), h, -h + 1)"),
        (
            "if x.max() > 1:\n    h = x\nelif x.min() < 0:\n    t = x + 1\n    h = t * 2\nreturn h",
            "h = torch.where(x.max() > 1, x, torch.where(x.min() < 0, (x + 1) * 2, h))\nreturn h",
        ),
        ("if torch.jit.is_tracing():\n    h = h.relu()\nreturn h", "return h"),
        (
            "if x.size(1) % 2:\n    h = pad(h)  # to even\n    h = h + 0\nreturn h",
            "h = pad(h)  # to even\nh = h + 0\nreturn h",
        ),
    ],
)
def test_a_branch_is_rewritten(old, new):
    code = function(old)
    assert new_body(code, next(branches.rewritten(code, code.statement_at(6), is_dynamo=False))) == new


def test_a_branch_with_effects_is_left_alone():
    code = function("if x.sum() > 0:\n    h.add_(1)\nreturn h")
    assert not list(branches.rewritten(code, code.statement_at(6), is_dynamo=False))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_diff_and_the_written_file_agree_and_keep_encoding_line_ends_and_mode(project, encoding, newline):
    cookie = "# coding: latin-1\n" if encoding == "latin-1" else "# plain\n"
    text = f"{cookie}from torch import atan2\n\n\ndef f(x):  # café\n\treturn atan2(x, x.t())"
    path = project.write("sub/net.py", text.replace("\n", newline).encode(encoding))
    path.chmod(0o755)
    project.git("init")
    files = Files(str(project.folder / "sub"), str(project.folder))
    code = Code("net.py", files.read("net.py"))
    texts = change.applied(list(calls.with_equivalents(code, code.statement_at(6), Source("aten.atan2"))), files.texts)
    files.write(texts)
    written = path.read_bytes()
    assert written.decode(encoding).endswith(f"# café{newline}\treturn _atan2(x, x.t())")
    assert written.count(b"\n") == written.count(newline.encode()) and path.stat().st_mode & 0o777 == 0o755
    assert b"import torch" in written and ast.parse(written)
    subprocess.run(["git", "apply", "--reverse"], input=files.diff(texts), cwd=project.folder, check=True)
    assert path.read_bytes() == text.replace("\n", newline).encode(encoding)


def test_a_file_that_was_edited_meanwhile_is_not_written(project):
    path = project.write("net.py", "x = 1\n")
    files = Files(str(project.folder), str(project.folder))
    files.read("net.py")
    path.write_text("x = 2\n")
    with pytest.raises(GateError, match="has changed"):
        files.write({"net.py": "x = 3\n"})
    assert path.read_text() == "x = 2\n"


@pytest.mark.parametrize(
    "text",
    [
        "models:\n  m:  # ours\n    source: a.py:f\n",
        "\ufeffmodels:\r\n  m:\r\n    source: a.py:f  # é\r\n    export:\r\n      exporter: dynamo  # ours\r\n",
        "models:\n  m:\n    export:\n    source: a.py:f  # ours\n",
        "models: {m: {source: a.py:f, export: {}}}  # ours",
        '{"models": {"m": {"source": "a.py:f"}}}',
    ],
)
def test_the_export_key_is_set_in_any_style(text):
    new = change.applied([export_key.change("c", text, Model("m"), TRACER)], {"c": text})["c"]
    assert yaml.safe_load(new) == {"models": {"m": {"source": "a.py:f", "export": {"exporter": "torchscript"}}}}
    assert new.count("# ours") == text.count("# ours")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "torch.onnx.export(h, x, 'f')",
            'torch.onnx.export(h, x, \'f\', dynamo=False, input_names=["x"], output_names=["y"])',
        ),
        (
            "torch.onnx.export(\n    h,\n    x,\n    input_names=n,\n    output_names=n,\n)",
            "torch.onnx.export(\n    h,\n    x,\n    dynamo=False,\n    input_names=n,\n    output_names=n,\n)",
        ),
        ("torch.onnx.export(h, x, dynamic_shapes=s)", None),
    ],
)
def test_the_other_exporter_keeps_the_files_names_and_its_dynamic_axes(old, new):
    code = function(old)
    before = File(1, {}, 10, (Port("x", "float32"),), (Port("y", "float32"),))
    found = export_call.within(code, code.statement_at(6)).with_setting(TRACER, before)
    assert (found and new_body(code, found)) == new
