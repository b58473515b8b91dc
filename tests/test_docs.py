"""The docs say what the code does: their examples are valid, and their tables are current."""

import dataclasses
import json
import re
import subprocess
import textwrap

import jsonschema
import pytest
import yaml
from pre_commit.clientlib import load_config

from docs import generate
from gate import __version__
from gate.config import keys, limits, load, schema
from gate.errors import GateError
from gate.model import result, sample_size
from tests.support import REPOSITORY

PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(REPOSITORY.glob("docs/*.md"))]
FENCE = re.compile(r"^( *)```ya?ml\n(.*?)^\1```", re.DOTALL | re.MULTILINE)
BLOCKS = {
    f"{page.name}:{text.count(chr(10), 0, match.start()) + 1}": textwrap.dedent(match[2])
    for page in PAGES
    for text in [page.read_text("utf-8")]
    for match in FENCE.finditer(text)
}
WORKFLOWS = {place: text for place, text in BLOCKS.items() if re.search(r"\buses:", text)}
HOOKS = {place: text for place, text in BLOCKS.items() if re.search(r"\brepo:", text)}
CONFIGS = {place: text for place, text in BLOCKS.items() if place not in WORKFLOWS | HOOKS}
CONFIGS |= {str(path.relative_to(REPOSITORY)): path.read_text("utf-8") for path in REPOSITORY.glob("examples/*/*.y*ml")}
VALIDATOR = jsonschema.Draft7Validator(json.loads(schema.render()))


def page(name):
    return (REPOSITORY / "docs" / name).read_text("utf-8")


def whole(text):
    """An excerpt, of a model's keys or of top-level ones, with what it needs around it."""
    present = set(yaml.safe_load(text))
    if "models" in present:
        return text
    if present <= set(keys.TOP):
        return f"{text}models:\n  m: {{source: m.py:build}}\n"
    return f"defaults: {{source: m.py:build}}\nmodels:\n  m:\n{textwrap.indent(text, '    ')}"


@pytest.mark.parametrize("place", sorted(CONFIGS))
def test_a_config_example_satisfies_the_parser_and_the_schema(place):
    text = whole(CONFIGS[place])
    assert load.parse(text.encode(), place).models
    VALIDATOR.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    "text",
    [
        "modles: {}",
        "models: {m: {source: a.onnx, sede: 1}}",
        "models: {m: {source: a.onnx, inputs: {x: {shape: [-1, 3]}}}}",
        "models: {m: {source: a.onnx, steps: [fp8]}}",
        "models: {m: {source: a.onnx, tolerance: {ops: {Conv: {tol: 1}}}}}",
        "{defaults: {export: {opset: 0}}, models: {m: {source: a.onnx}}}",
    ],
)
def test_the_schema_refuses_the_usual_mistakes_as_the_parser_does(text):
    assert not VALIDATOR.is_valid(yaml.safe_load(text))
    with pytest.raises(GateError):
        load.parse(text.encode(), "onnx-gate.yaml")


def test_the_schema_allows_keys_that_only_hold_anchors():
    VALIDATOR.validate(yaml.safe_load("x-shared: &shared {source: a.onnx}\nmodels: {m: {<<: *shared, seed: null}}"))


def test_the_workflow_examples_are_valid_and_use_only_what_the_action_has(tmp_path):
    action = yaml.safe_load((REPOSITORY / "action.yml").read_text("utf-8"))
    for number, text in enumerate(WORKFLOWS.values()):
        data = yaml.safe_load(text)
        job = {"runs-on": "ubuntu-latest", **({"steps": data} if isinstance(data, list) else data)}
        workflow = {"on": data.pop(True, "push"), **data} if "jobs" in job else {"on": "push", "jobs": {"job": job}}
        (tmp_path / f"{number}.yml").write_text(json.dumps(workflow))
        for step in (step for job in workflow["jobs"].values() for step in job["steps"]):
            if "onnx-export-gate@" in step.get("uses", ""):
                assert set(step.get("with", ())) <= set(action["inputs"])
        assert set(re.findall(r"steps\.gate\.outputs\.([\w-]+)", text)) <= set(action["outputs"])
    subprocess.run(["check-jsonschema", "--builtin-schema", "vendor.github-workflows", *tmp_path.iterdir()], check=True)


@pytest.mark.parametrize("place", HOOKS)
def test_a_hook_example_is_valid(place, tmp_path):
    text = HOOKS[place]
    (tmp_path / "config.yaml").write_text(text if "repos:" in text else f"repos:\n{text}")
    assert load_config(tmp_path / "config.yaml")["repos"][0]["hooks"][0]["id"] == "onnx-export-gate"


def test_the_schema_and_the_tables_are_current():
    stale = [path.name for path, text in generate.generated().items() if path.read_text("utf-8") != text]
    assert not stale, "run: python docs/generate.py"


def test_every_config_key_and_variable_is_documented():
    text = page("config.md")
    assert not [key for table in schema.key_tables().values() for key in table if f"| `{key}` |" not in text]
    code = "".join(path.read_text("utf-8") for path in REPOSITORY.glob("gate/**/*.py"))
    assert set(re.findall(r"ONNX_GATE_\w+", code)) == set(re.findall(r"ONNX_GATE_\w+", text))


def test_every_limit_is_stated_with_its_value():
    units = {"": 1, "MiB": 1 << 20, "GiB": 1 << 30}
    rows = re.findall(r"\| ([\d,]+) ?(\w*) \| `([A-Z_]+)` \|", page("config.md"))
    stated = {name: int(number.replace(",", "")) * units[unit] for number, unit, name in rows}
    in_code = {name: value for name, value in vars(limits).items() if name.isupper()}
    assert stated == {**in_code, "SAMPLE_BYTES": sample_size.SAMPLE_BYTES}


def test_every_key_of_the_json_report_is_documented():
    kinds = filter(dataclasses.is_dataclass, vars(result).values())
    assert not {
        field.name for kind in kinds for field in dataclasses.fields(kind) if f"`{field.name}`" not in page("report.md")
    }


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_between_pages_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", path.read_text("utf-8")):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_docs_name_this_version():
    assert (REPOSITORY / "CHANGELOG.md").read_text().split("\n## ")[1].startswith(f"{__version__}\n")
    for page in ("README.md", "docs/ci.md"):
        assert re.findall(r"rev: (\S+)", (REPOSITORY / page).read_text()) == [f"v{__version__}"]
