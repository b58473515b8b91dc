"""One project, three runs: cold, after edits that concern no model, and after each model's input has changed."""

import contextlib
import os
import sqlite3

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

from tests import support
from tests.cache.cases import Case, appears, cached, configure, save_with_external_data, scaled, text, told, vanishes


def keeping_size_and_mtime(project, k):
    path = project.folder / "sneaky.txt"
    before = path.stat() if path.exists() else None
    path.write_text(str(k))
    if before:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def retargeted(project, k):
    if k == 2:
        project.write("v2.txt", "2"), project.write("v3.txt", "3")
    (project.folder / "latest").unlink(missing_ok=True)
    (project.folder / "latest").symlink_to(f"v{k}.txt")


def shadowed(project, k):
    project.write("src/settings.py" if k == 2 else "settings.py", f"K = {k}")


def became_a_package(project, k):
    project.write("grown.py" if k == 2 else "grown/__init__.py", f"K = {k}")


def newest(folder):
    """Both files are there from the start, and only their times change."""

    def put(project, k):
        for each in (2, 3) if k == 2 else ():
            project.write(f"{folder}/{each}", str(each))
        for each in (2, 3):
            seconds = 2e9 if each == k else 1e9
            os.utime(project.folder / folder / str(each), (seconds, seconds))

    return put


def database(project, k):
    with contextlib.closing(sqlite3.connect(project.folder / "k.db")) as connection:
        connection.execute(f"pragma user_version = {k}")


CAPPED = "g (float[2] x) => (float[2] y) { capped = Min(x, most) y = Mul(capped, k) }"
CAPPED_WEIGHTS = {"most": np.float32(10), "k": np.float32(2)}


def sample(name, only_later):
    """The two files agree wherever x is at most 10."""

    def put(project, k):
        project.write("other.onnx", support.model(CAPPED, **CAPPED_WEIGHTS)) if k == 2 else None
        (project.folder / name).mkdir(exist_ok=True)
        np.savez(project.folder / name / f"{k if only_later else 0}.npz", x=np.float32([20 * k - 39, 3]))

    return Case("k = 2", put, {"samples": f"{name}/*.npz", "exported": "other.onnx"}, name)


FALLBACK = "try:\n    from {} import K as k\nexcept ImportError:\n    k = {}"
ONE = "np.ones(2, 'float32')"
CASES = {
    "helper": Case("from helper import K as k", text("helper.py", "K = {}"), why="helper.py changed"),
    "deleted_helper": Case(FALLBACK.format("doomed", 3), vanishes("doomed.py", "K = 2"), why="doomed.py is gone"),
    "new_helper": Case(FALLBACK.format("local", 2), appears("local.py", "K = 3"), why="local.py appeared"),
    "shadowed_helper": Case("from settings import K as k", shadowed, why="settings.py appeared"),
    "shadowed_library": Case("import colorsys\nk = getattr(colorsys, 'K', 2)", appears("colorsys.py", "K = 3")),
    "helper_became_a_package": Case("from grown import K as k", became_a_package),
    "submodule": Case("from parts.inner import K as k", text("parts/inner.py", "K = {}")),
    "helper_outside": Case(
        "sys.path.append('../outside')\nfrom far import K as k", text("../outside/far.py", "K = {}")
    ),
    "data_file": Case("k = pathlib.Path('k.txt').read_text()", text("k.txt"), why="k.txt changed"),
    "same_size_and_mtime": Case("k = open('sneaky.txt').read()", keeping_size_and_mtime),
    "after_chdir": Case("os.chdir('deep')\nk = open('k.txt').read()", text("deep/k.txt")),
    "descriptor": Case("k = os.read(os.open('raw.txt', os.O_RDONLY), 9)", text("raw.txt")),
    "size": Case("k = os.path.getsize('sized')", lambda project, k: project.write("sized", "x" * k)),
    "link": Case("k = pathlib.Path('latest').resolve().read_text()", retargeted, why="latest changed"),
    "appears": Case("k = 3 if os.path.exists('flag') else 2", appears("flag"), why="flag appeared"),
    "appears_pathlib": Case("k = 3 if pathlib.Path('a/flag').is_file() else 2", appears("a/flag")),
    "appears_open": Case(
        "try:\n    k = open('maybe').read()\nexcept OSError:\n    k = 2", appears("maybe", "3"), why="maybe appeared"
    ),
    "package_data": Case(
        "import pkgutil\ntry:\n    k = pkgutil.get_data('kit', 'k.txt')\nexcept OSError:\n    k = 2",
        lambda project, k: project.write("kit/__init__.py" if k == 2 else "kit/k.txt", str(k)),
    ),
    "vanishes": Case("k = 2 if os.path.isfile('here') else 3", vanishes("here"), why="here is gone"),
    "listing": Case("k = 1 + len(os.listdir('shelf'))", lambda project, k: project.write(f"shelf/{k}", "")),
    "glob": Case(
        "k = 1 + len(list(pathlib.Path('tree').rglob('*.bin')))",
        lambda project, k: project.write(f"tree/x/{k}.bin", ""),
    ),
    "glob_beside_other_files": Case(
        "import glob\nk = 1 + len(glob.glob('part-*.bin'))",
        lambda project, k: project.write(f"part-{k}.bin", ""),
        why="part-*.bin matches other files",
    ),
    "thread": Case(
        "from concurrent.futures import ThreadPoolExecutor as Pool\n"
        "k = Pool().submit(pathlib.Path('t.txt').read_text).result()",
        text("t.txt"),
    ),
    "fork": Case(
        "import multiprocessing\nwith multiprocessing.get_context('fork').Pool(1) as pool:\n"
        "    k = pool.apply(pathlib.Path.read_text, [pathlib.Path('f.txt')])",
        text("f.txt"),
    ),
    "through_a_temporary_copy": Case(
        "import shutil, tempfile\nwith tempfile.TemporaryDirectory(dir='.') as folder:\n"
        "    k = open(shutil.copy('c.txt', folder)).read()",
        text("c.txt"),
    ),
    "writes_its_own_notes": Case(
        "pathlib.Path('notes.txt').write_text(open('n.txt').read())\nk = open('notes.txt').read()", text("n.txt")
    ),
    "sqlite": Case(
        "import sqlite3\nk = sqlite3.connect('k.db').execute('pragma user_version').fetchone()[0]", database
    ),
    "npy": Case("k = np.load('w.npy', mmap_mode='r')[0]", lambda p, k: np.save(p.folder / "w.npy", [k])),
    "safetensors": Case(
        "from safetensors.numpy import load_file\nk = load_file('w.safetensors')['k'][0]",
        lambda project, k: save_file({"k": np.float32([k])}, project.folder / "w.safetensors"),
        why="w.safetensors changed",
    ),
    "tokenizer": Case(
        "from tokenizers import Tokenizer\nk = Tokenizer.from_file('words.json').token_to_id('k')",
        lambda project, k: Tokenizer(WordLevel({"k": k}, "k")).save(str(project.folder / "words.json")),
        why="words.json changed",
    ),
    "onnx_load": Case(
        "k = onnx.numpy_helper.to_array(onnx.load('loaded.onnx').graph.initializer[0])[0]",
        lambda project, k: save_with_external_data(project, "loaded.onnx", k),
        why="loaded.onnx.weights changed",
    ),
    "onnxruntime": Case(
        f"import onnxruntime\nk = onnxruntime.InferenceSession('run.onnx').run(None, dict(x={ONE}))[0][0]",
        lambda project, k: save_with_external_data(project, "run.onnx", k),
        why="run.onnx.weights changed",
    ),
    "source_file": Case("", lambda project, k: project.write("source.onnx", scaled(k)), {"source": "source.onnx"}),
    "source_data": Case("", lambda p, k: save_with_external_data(p, "split.onnx", k), {"source": "split.onnx"}),
    "exported_file": Case("k = 2", lambda p, k: p.write("export.onnx", scaled(k)), {"exported": "export.onnx"}),
    "exported_data": Case("k = 2", lambda p, k: save_with_external_data(p, "big.onnx", k), {"exported": "big.onnx"}),
    "changed_sample": sample("changed", only_later=False),
    "new_sample": sample("added", only_later=True),
    "variable": Case("k = os.environ['SCALE']", why="the variable SCALE changed"),
    "new_variable": Case("k = os.getenv('LATER', 2)", why="the variable LATER appeared"),
    "expanded_variable": Case("k = os.path.expandvars('$SCALE')"),
    "common_variable": Case("k = os.environ['LINES']"),
    "all_variables": Case("k = 2 + sum(name.startswith('LATE') for name in os.environ)"),
    "copied_variables": Case("k = os.environ.copy().get('LATER', 2)"),
    "variables_of_the_run": Case("k = 2 + (dict(os.environ)['GITHUB_REF_NAME'] == 'other')"),
    "dotenv": Case(
        "import dotenv\ndotenv.load_dotenv('a.env')\nk = os.environ['FROM_FILE']", text("a.env", "FROM_FILE={}")
    ),
    "newest_by_getmtime": Case(
        "import glob\nk = open(max(glob.glob('a_runs/*'), key=os.path.getmtime)).read()",
        newest("a_runs"),
        why="the times of files",
    ),
    "newest_by_stat": Case(
        "k = max(pathlib.Path('b_runs').iterdir(), key=lambda path: path.stat().st_mtime).read_text()", newest("b_runs")
    ),
    "newest_by_scandir": Case(
        "k = max(os.scandir('c_runs'), key=lambda entry: entry.stat().st_mtime_ns).name", newest("c_runs")
    ),
    "watched": Case(
        "import subprocess\nk = subprocess.check_output(['cat', 'seen/k.txt'])",
        text("seen/k.txt"),
        {"watch": ["seen/*.txt"]},
    ),
    "watched_folder": Case(
        "k = 2 + (os.system('test -e box/in/.new') == 0)",
        lambda project, k: project.write("box/old" if k == 2 else "box/in/.new", ""),
        {"watch": ["box"]},
    ),
    "config": Case("k = 2", why="its config changed"),
}
BYSTANDERS = {"bystander": Case("k = 2"), "plain_file": Case("", keys={"source": "good.onnx"})}


@pytest.fixture(scope="module")
def runs(shared_project):
    project = shared_project
    models = configure(project, CASES | BYSTANDERS)
    project.write("README.md", "Before")
    env = {"SCALE": "2", "LINES": "2", "PYTEST_CURRENT_TEST": "", "GITHUB_RUN_ID": "1", "GITHUB_REF_NAME": "main"}
    cold = project.check(models, "-v", env=env)
    for name in ("README.md", "unrelated.py", "src/unrelated.py", "docs/page.md", "added/notes.txt", "seen/x.md"):
        project.write(name, "After")
    os.utime(project.folder / "helper.py")
    warm = project.check(None, "-v", env={**env, "GITHUB_RUN_ID": "2", "GITHUB_STEP_SUMMARY": "elsewhere"})
    for case in CASES.values():
        case.put(project, 3)
    models["config"]["policy"] = {"deny_ops": ["Mul"]}
    env |= {"SCALE": "3", "LINES": "3", "LATER": "3", "GITHUB_REF_NAME": "other"}
    return cold, warm, project.check(models, "-v", env=env)


@pytest.mark.parametrize("name", CASES)
def test_a_pass_is_recalled_until_what_the_model_read_changes(runs, name):
    cold, warm, changed = runs
    assert (cold[name]["status"], cold[name]["cached"]) == ("pass", False)
    assert (warm[name]["status"], warm[name]["cached"]) == ("pass", True), told(cold, name) + told(warm, name)
    assert (changed[name]["status"], changed[name]["cached"]) == ("fail", False)
    assert CASES[name].why in told(changed, name)


def test_only_the_models_whose_inputs_changed_run_again(runs):
    assert cached(runs[2]) == set(BYSTANDERS)


def test_a_recalled_verdict_is_the_recorded_one(runs):
    cold, warm, _ = runs
    for first, second in zip(cold.report["models"], warm.report["models"], strict=True):
        assert {**first, "cached": True, "seconds": 0} == second
