"""A framework or a runtime is one module and one record: everything else follows from the record."""

import json
import shutil
import subprocess
import sys
import textwrap

import pytest

from gate.worker import registry
from tests.support import REPOSITORY

RECORDS = """
TOY = Package(
    "toy",
    distribution="toy-nets",
    readers={"toy": ("load",)},
    variable_prefixes=("TOY",),
    companions=("toy_extras",),
)
FRAMEWORKS += (
    Framework(
        name="toy",
        module="toy",
        adapter=".sources.toy",
        packages=(TOY,),
        saved=(SavedFormat(".toy", in_errors="a .toy", in_docs="a `.toy`"),),
        exporters=("toy-export",),
        seeder="seeds.append",
        watcher=".sources.toy",
        signs=Signs(imports=("toy",), bases=("Net",), usual_input="pixels"),
    ),
)
RUNTIMES += (RuntimeKind(name="toyrun", adapter=".runtimes.toy", package=TOY),)
"""
FILES = {
    "gate/worker/sources/toy.py": """
        import toy
        def adopt(built, context):
            return "adopted" if isinstance(built, toy.Net) else None
        def open_file(path, context):
            return "opened"
        def watch():
            toy.watched = True
    """,
    "gate/worker/runtimes/toy.py": """
        class Toy:
            def describe(self):
                return "started"
        def open_runtime(settings):
            return Toy()
    """,
    "toy.py": "__version__ = '1.2'\nseeds = []\nclass Net: pass\n",
    "project/net.py": "import toy\nclass Mine(toy.Net): pass\n",
    "project/saved.toy": "",
}
QUESTIONS = """
    import json
    from gate.cache import toolchain
    from gate.config import keys
    from gate.model.plan import Model
    from gate.run import imports
    from gate.scaffold import discover, project
    from gate.worker import failures, sources, usercode
    from gate.worker.reads import callers, native
    from gate.worker.runtime_service import RuntimeService

    sources.watch_builders()
    import toy
    usercode.seed_everything(7)
    found = discover.find("project")
    start = {"name": "toyrun", "provider": None, "threads": 1, "scratch": ".", "options": {}, "libraries": []}
    print(json.dumps({
        "adoption": sources.adopt(toy.Net(), None),
        "saved file": sources.open_file("saved.TOY", None),
        "watcher": toy.watched,
        "seeding": toy.seeds,
        "version": sources.versions()["toy"],
        "absence": failures.describe(ModuleNotFoundError(name="toy"))["message"],
        "runtime": RuntimeService().start({**start, "seed": 0, "folder": "."}),
        "readers": native.READERS["toy"],
        "known packages": {"toy", "toy_extras"} <= callers.FRAMEWORKS,
        "variables": toolchain.machine({"TOY_FAST": "1"}) != toolchain.machine({"OTHER_FAST": "1"}),
        "preload": imports.scan(["net.py:Mine"], "project").preload[-1],
        "needed for a file": list(imports.implied(Model("m", "saved.toy"))),
        "runtime choice": keys.RUNTIME_NAME.schema["enum"][-1],
        "exporter choice": keys.EXPORT["exporter"][0].schema["enum"][-1],
        "source key": keys.MODEL["source"][1].endswith("or a `.toy`."),
        "init": [[each.source, *each.inputs] for each in found],
        "install": project.install_commands("project", ".", found),
    }))
"""


def test_one_record_teaches_every_part_of_the_gate(project):
    shutil.copytree(REPOSITORY / "gate", project.folder / "gate", ignore=shutil.ignore_patterns("__pycache__"))
    with open(project.folder / "gate/worker/registry.py", "a") as file:
        file.write(RECORDS)
    for name, text in FILES.items():
        project.write(name, text)
    command = [sys.executable, "-c", textwrap.dedent(QUESTIONS)]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "adoption": "adopted",
        "saved file": "opened",
        "watcher": True,
        "seeding": [7],
        "version": "1.2",
        "absence": "the package toy-nets is not installed",
        "runtime": "started",
        "readers": ["load"],
        "known packages": True,
        "variables": True,
        "preload": ".sources.toy",
        "needed for a file": ["toy"],
        "runtime choice": "toyrun",
        "exporter choice": "toy-export",
        "source key": True,
        "init": [["net.py:Mine", "pixels"], ["saved.toy", "pixels"]],
        "install": ["python -m pip install toy-nets"],
    }


@pytest.mark.parametrize(
    "module",
    [
        *(record.adapter for record in (*registry.FRAMEWORKS, *registry.RUNTIMES)),
        *(framework.watcher for framework in registry.FRAMEWORKS if framework.watcher),
    ],
)
def test_every_module_that_a_record_names_exists(module):
    path = REPOSITORY.joinpath("gate", "worker", *module.split("."))
    assert path.with_suffix(".py").is_file() or (path / "__init__.py").is_file()


def test_the_registry_needs_only_the_standard_library():
    subprocess.run([sys.executable, "-S", "-c", "import gate.worker.registry"], cwd=REPOSITORY, check=True)
