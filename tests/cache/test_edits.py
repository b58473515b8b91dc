"""Edit models, by a list and at random, and hold each verdict that the cache gives to a fresh one.

Every model is wrong when exported, so its report has values and lines that depend on all of its code.
"""

import os
import random
import re
import subprocess
import sys

import pytest

from tests.support import REPOSITORY, failed_ops

MODULE = '''"""A model."""
import inspect
import threading

import torch
from torch import nn

from . import parts

FACTOR = 2.0


def doubled(function):
    return lambda x: function(x) * 2


def shifted(x, by=1.0):
    """Add something."""
    return x + by


def never_called(x):
    """Not needed."""

    def inner():
        return 1

    return x - 11.0


def only_while_exporting(x):
    return x * 3.0


def on_import():
    return 1.25


def in_a_thread(box):
    box.append(0.75)


def steps():
    yield 0.5


OFFSET = on_import()


class Base(nn.Module):
    def activation(self, x):
        return x.tanh()

    def training_step(self, batch):
        return self(batch).sum()


class Net(Base):
    """The network."""

    def __init__(self):
        super().__init__()
        box = []
        thread = threading.Thread(target=in_a_thread, args=(box,))
        thread.start()
        thread.join()
        self.scale = box[0] + sum(steps()) + parts.extra()

    def forward(self, x):
        x = self.activation(parts.apply(shifted(x) * FACTOR + OFFSET) * self.scale / 9)
        if torch.onnx.is_in_onnx_export():
            return only_while_exporting(x)
        return x.sin()
'''
PARTS = {
    "plain": "def apply(x):\n    return x * 1.5\n\ndef extra():\n    return 0.0\n",
    "scripted": "import torch\n@torch.jit.script\ndef apply(x):\n    return x * 1.5\n\ndef extra():\n    return 0.0\n",
    "docstring": 'def apply(x):\n    """1.5"""\n    return x\n\ndef extra():\n    return float(apply.__doc__)\n',
    "as text": """
import inspect
def apply(x):
    return x  # 1.5
def extra():
    return float(inspect.getsource(apply)[-4:])
""",
    "forked": """
import os
def apply(x):
    return x
def status():
    return int(1.5 * 2)
def extra():
    if not (child := os.fork()):
        os._exit(status())
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
""",
}
HARMLESS = {
    "a docstring": ('"""Add something."""', '"""Add something.\n\n    And say so at length.\n    """'),
    "a new docstring": ("def on_import():\n", 'def on_import():\n    """Soon."""\n'),
    "the module's docstring": ('"""A model."""', '"""A model.\n\nOf ours.\n"""'),
    "a comment on the guilty line": ("return x * 3.0", "return x * 3.0  # on purpose"),
    "a function that never ran": ("return x - 11.0", "x = x.abs()\n    return x - 12.0"),
    "a method that never ran": ("return self(batch).sum()", "loss = self(batch)\n        return loss.mean()"),
    "a function within one that never ran": ("    def inner():\n        return 1\n", ""),
}
TELLING = {
    "a body": ("x + by", "x - by"),
    "a default": ("by=1.0", "by=1.1"),
    "a constant": ("FACTOR = 2.0", "FACTOR = 2.1"),
    "a decorator": ("def shifted(", "@doubled\ndef shifted("),
    "an override": ("    def forward(", "    def activation(self, x):\n        return x.cos()\n\n    def forward("),
    "an inherited method": ("x.tanh()", "x.sigmoid()"),
    "code that runs only while exporting": ("x * 3.0", "x * 3.5"),
    "code that runs on import": ("return 1.25", "return 1.35"),
    "code that runs in a thread": ("append(0.75)", "append(0.85)"),
    "a generator": ("yield 0.5", "yield 0.6"),
    "a function that now runs": ("shifted(x) *", "never_called(x) / 9 *"),
    "an error in a function that never ran": ("return 1\n", "nonlocal nothing\n"),
    "a line that is split": ("return x * 3.0", "return (\n        x * 3.0\n    )"),
}
SCRIPT = """
import torch
from {}.net import Net

def main():
    torch.onnx.export(Net(), torch.linspace(-1, 1, 8), "{}.onnx", dynamo=False)

def unused():
    return 1

main()
"""
SEED, TURNS = int(os.environ.get("ONNX_GATE_TEST_SEED", "0")), 6


def with_comments(text, generator):
    lines = text.split("\n")
    statements = [at for at, line in enumerate(lines) if line.lstrip().startswith(("def ", "return", "class ", "if "))]
    for at in sorted(generator.sample(statements, 3), reverse=True):
        lines.insert(at, generator.choice(["", "# a remark", "    # two\n    # lines"]))
    return "\n".join(lines)


def edited(project, file, old, new):
    text = (project.folder / file).read_text()
    assert text.count(old) == 1, old
    (project.folder / file).write_text(text.replace(old, new))


@pytest.fixture(scope="module")
def runs(shared_project):
    """For each edit, the result with the cache and the one without."""
    project, generator = shared_project, random.Random(SEED)
    edits = {name: ("plain", "net.py", *edit) for name, edit in (HARMLESS | TELLING).items()}
    edits |= {f"a part: {kind}": (kind, "parts.py", "1.5", "2.5") for kind in PARTS}
    models = {}
    for number, (name, (kind, *_)) in enumerate(edits.items()):
        project.write(f"m{number}/__init__.py", "")
        project.write(f"m{number}/net.py", MODULE)
        project.write(f"m{number}/parts.py", PARTS[kind])
        export = {"exporter": "torchscript"}
        models[name] = {"source": f"m{number}/net.py:Net", "inputs": {"x": [8]}, "export": export, "search": "off"}
    project.write("script.py", SCRIPT.format("m0", "script"))
    models["script"] = {"command": "python script.py", "search": "off"}
    assert all(failed_ops(result) for result in project.check(models).report["models"])
    for number, (_, file, old, new) in enumerate(edits.values()):
        edited(project, f"m{number}/{file}", old, new)
        module = project.folder / f"m{number}/net.py"
        module.write_text(with_comments(module.read_text(), generator))
    edited(project, "script.py", "return 1", "return 2")
    edited(project, "script.py", "def main():", "# Export it.\ndef main():")
    recalled, fresh = (project.check(None, *flags).report["models"] for flags in ((), ("--no-cache",)))
    return {one["name"]: (one, other) for one, other in zip(recalled, fresh, strict=True)}


def verdict(result):
    return {key: value for key, value in result.items() if key not in ("cached", "seconds", "log", "file")}


@pytest.mark.parametrize("edit", [*HARMLESS, "script/script"])
def test_a_harmless_edit_is_a_hit_with_its_lines_moved(runs, edit):
    recalled, fresh = runs[edit]
    assert recalled["cached"]
    assert verdict(recalled) == verdict(fresh)


@pytest.mark.parametrize("edit", [*TELLING, *(f"a part: {kind}" for kind in PARTS)])
def test_any_other_edit_runs_the_model_again(runs, edit):
    recalled, fresh = runs[edit]
    assert not recalled["cached"]
    assert verdict(recalled) == verdict(fresh)


def with_another_number(text, generator):
    """Anywhere: in a body that runs or not, a default, a constant or a docstring."""
    number = generator.choice(list(re.finditer(r"\d+\.\d+", text)))
    return text[: number.start()] + f"{generator.uniform(0.5, 2):.2f}" + text[number.end() :]


def with_one_of(edits):
    def edit(text, generator):
        possible = [(old, new) for old, new in edits.values() if text.count(old) == 1 and "nonlocal" not in new]
        return text.replace(*generator.choice(possible)) if possible else text

    return edit


def with_a_new_method(text, generator):
    """Of the base or of the model. Some override what runs, and some are never called."""
    name = generator.choice(["activation", "training_step", "extra_repr_of", "helper"])
    before = generator.choice(["    def forward(", "    def training_step(self, batch)"])
    return text.replace(before, f"    def {name}(self, x):\n        return x * 0.90\n\n{before}", 1)


def test_after_any_history_of_edits_the_cached_verdict_is_the_fresh_one(project):
    generator = random.Random(SEED)
    edits = [with_comments, with_another_number, with_a_new_method, with_one_of(HARMLESS), with_one_of(TELLING)]
    models, histories = {}, {}
    for kind in PARTS:
        package = kind.replace(" ", "_")
        project.write(f"{package}/__init__.py", "")
        histories[package] = [{"net.py": MODULE, "parts.py": PARTS[kind]}]
        export = {"exporter": "torchscript"}
        models[package] = {"source": f"{package}/net.py:Net", "inputs": {"x": [8]}, "export": export, "search": "off"}
    hits = []
    for turn in range(TURNS):
        for package, history in histories.items():
            files = dict(generator.choice(history[-2:]))  # or back to the version before
            files["net.py"] = generator.choice(edits)(files["net.py"], generator)
            if generator.random() < 0.25:
                files["parts.py"] = with_another_number(files["parts.py"], generator)
            history.append(files)
            for name, text in files.items():
                project.write(f"{package}/{name}", text)
        recalled = [result for result in project.check(models).report["models"] if result["cached"]]
        hits += recalled
        if recalled:
            flags = [word for result in recalled for word in ("--model", result["name"])]
            fresh = project.check(None, "--no-cache", *flags).report["models"]
            for result in (*recalled, *fresh):
                result["versions"].pop("onnxscript", None)  # imported ahead only where many models run
            assert list(map(verdict, recalled)) == list(map(verdict, fresh)), f"in turn {turn}"
    assert 0 < len(hits) < (TURNS - 1) * len(models)


def test_a_known_failure_that_names_a_line_does_not_follow_it(project):
    project.write("net.py", MODULE.replace("from . import parts", "import parts"))
    project.write("parts.py", PARTS["plain"])
    model = {"source": "net.py:Net", "inputs": {"x": [8]}, "export": {"exporter": "torchscript"}, "search": "off"}
    line = MODULE.split("\n").index("        return x.sin()") + 1
    known = [{"op": "*", "at": f"net.py:{line}", "reason": "for now"}]
    assert project.check({"m": {**model, "known_failures": known}}).model["status"] == "pass"
    edited(project, "net.py", "FACTOR = 2.0", "# One line down.\nFACTOR = 2.0")
    assert project.check().model["status"] == "fail"


def test_a_single_call_is_seen_on_this_interpreter_and_no_other():
    script = """
from gate.worker.reads import functions, journal
code = compile("def a(): pass\\ndef b(): pass\\ndef c(): yield\\ndef d(): pass\\nb(); next(c())", "m.py", "exec")
functions.loaded(code, "m.py")
exec(code, {})
functions.settle()
print([name for kind, name, _ in journal._backlog if kind == "ran"])
"""
    printed = subprocess.run([sys.executable, "-c", script], cwd=REPOSITORY, capture_output=True, text=True, check=True)
    assert printed.stdout.strip() == "['0:m.py', '2:m.py', '3:m.py']"
