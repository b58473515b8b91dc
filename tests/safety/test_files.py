"""No flag makes the gate replace or remove a file that is not its own."""

import json
import shutil
import subprocess

import numpy as np
import pytest

from tests.support import GATE, REPOSITORY, mlp

WRONG = {"source": "a.onnx", "exported": "b.onnx"}
FLAGS = ["--json", "--markdown", "--junit", "--html"]


def gate(project, *words, **keywords):
    keywords = keywords or {"capture_output": True}
    return subprocess.run([GATE, *words], cwd=project.folder, text=True, **keywords)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def files(project):
    project.write("a.onnx", mlp())
    project.write("b.onnx", mlp("Tanh"))
    project.write("onnx-gate.yaml", {"models": {"net": WRONG, "same": {"source": "a.onnx"}}})
    return project


@pytest.mark.parametrize(
    "words",
    [
        ["check", "--json", "onnx-gate.yaml"],
        ["run", "--json", "export.py", "--", "python", "export.py"],
        ["check", "--json", "earlier.json", "--markdown", "README.md"],
        ["compare", "--html", "a.onnx", "a.onnx", "b.onnx"],
        ["check", "--junit", "pytest.xml"],
        ["check", "--json", "link"],
        ["check", "--html", "earlier.json"],
        ["check", "--json", "new", "--html", "./new"],
    ],
    ids=" ".join,
)
def test_a_report_flag_replaces_no_other_file(files, words):
    files.write("export.py", "open('ran', 'w')")
    files.write("README.md", "### \u2705 ONNX export gate: PASS\n\nThat is how a report starts.\n")
    files.write("pytest.xml", '<?xml version="1.0"?>\n<testsuites name="pytest tests"></testsuites>')
    shutil.copy(REPOSITORY / "tests/release/reports/whole.json", files.folder / "earlier.json")
    (files.folder / "link").symlink_to("README.md")
    before = contents(files.folder)
    done = gate(files, *words)
    assert (done.returncode, contents(files.folder)) == (2, before)
    assert "would replace" in done.stderr or "a file of its own" in done.stderr


@pytest.mark.parametrize("flag", FLAGS)
def test_an_empty_file_and_an_earlier_report_are_replaced_even_as_windows_saves_them(files, flag):
    path = files.write("report", "")
    assert gate(files, "check", flag, "report").returncode == 1
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert gate(files, "check", "--config", "missing.yaml", flag, "report").returncode == 2
    assert "missing.yaml" in path.read_text()
    assert gate(files, "check", "--model", "same", flag, "report").returncode == 0
    assert "same" in path.read_text()


def test_a_report_of_version_1_0_is_replaced(files):
    path = shutil.copy(REPOSITORY / "tests/release/reports/whole.json", files.folder)
    assert gate(files, "check", "--json", path, "--html", "/dev/null", "--junit", "/dev/null").returncode == 1
    assert len(json.loads((files.folder / "whole.json").read_text())["models"]) == 2


def test_a_report_to_redirected_output_keeps_what_the_file_held(files):
    log = files.write("build.log", "earlier steps\n")
    with log.open("a") as output:
        gate(files, "check", "--json", "/dev/stdout", stdout=output)
    assert log.read_text().startswith("earlier steps\n")
    assert '"schema": 1' in log.read_text()


def test_a_file_that_the_command_writes_is_not_replaced_either(project):
    done = gate(project, "run", "--json", "labels.json", "--", "python", "-c", "open('labels.json', 'w').write('[1]')")
    assert (done.returncode, (project.folder / "labels.json").read_text()) == (2, "[1]")


def test_merge_keeps_every_shard_that_it_does_not_hold(files):
    for part in (1, 2):
        gate(files, "check", f"--shard={part}/2", f"--json=shard-{part}.json")
    before = contents(files.folder)
    expanded = gate(files, "merge", "--json", "shard-1.json", "shard-2.json")
    assert (expanded.returncode, "the report of shard 1/2" in expanded.stderr) == (2, True)
    assert gate(files, "merge", "--json", "shard-1.json", "shard-1.json").returncode == 2
    assert contents(files.folder) == before
    assert gate(files, "merge", "--json", "shard-1.json", "shard-1.json", "shard-2.json").returncode == 1
    assert len(json.loads((files.folder / "shard-1.json").read_text())["models"]) == 2


@pytest.mark.parametrize("flags", [[], ["--no-cache"]])
def test_out_removes_only_its_own_unchanged_files(files, flags):
    files.check(None, "--out", "dist", *flags)
    notes = files.write("dist/net/repro/active/notes.txt", "mine")
    edited = files.write("dist/net/repro/active/check.py", "# edited")
    files.write("b.onnx", mlp())
    assert files.check(None, "--out", "dist", *flags).code == 0
    assert set(contents(files.folder / "dist/net")) == {notes, edited, files.folder / "dist/net/.onnx-gate"}
    assert sorted(path.name for path in (files.folder / "dist").iterdir()) == ["net", "same"]


def test_out_refuses_to_write_over_a_file_that_was_edited(files):
    files.check(None, "--out", "dist")
    edited = files.write("dist/net/repro/active/check.py", "# edited")
    again = files.check(None, "--out", "dist")
    assert (again.code, edited.read_text()) == (2, "# edited")
    assert "check.py cannot be replaced" in again.stderr


@pytest.mark.parametrize("samples", ["dist/net/witness.npz", "data.py:load"])
@pytest.mark.parametrize("reader", ["net", "other"])
def test_a_witness_that_the_run_reads_outlives_the_fix(files, samples, reader):
    files.write("data.py", "import numpy\ndef load():\n    return [dict(numpy.load('dist/net/witness.npz'))]")
    files.check({"net": WRONG}, "--out", "dist")
    witness = (files.folder / "dist/net/witness.npz").read_bytes()
    files.write("b.onnx", mlp())
    for _ in range(2):
        outcome = files.check({"net": WRONG, reader: {**WRONG, "samples": samples}}, "--out", "dist", "--no-cache")
        assert (outcome.code, (files.folder / "dist/net/witness.npz").read_bytes()) == (0, witness)


def test_a_new_failing_input_is_kept_beside_the_users_own(files):
    files.check({"net": WRONG}, "--out", "dist")
    np.savez(files.folder / "dist/net/witness.npz", x=np.ones((1, 8), np.float32))
    outcome = files.check({"net": WRONG}, "--out", "dist")
    assert np.load(files.folder / "dist/net/witness.npz")["x"].shape == (1, 8)
    assert np.load(files.folder / "dist/net/witness-2.npz")["x"].shape == (2, 8)
    assert "witness-2.npz" in outcome.model["notes"][-1]


def test_a_folder_of_version_1_0_loses_only_what_is_written_anew(files):
    files.write("dist/net/.onnx-gate", "")
    files.write("dist/net/witness.npz", "old")
    mine = files.write("dist/net/labels.txt", "mine")
    assert files.check({"net": WRONG}, "--out", "dist").code == 1
    assert (mine.read_text(), np.load(files.folder / "dist/net/witness.npz").files) == ("mine", ["x"])
