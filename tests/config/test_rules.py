import pytest

from gate.config import select
from gate.errors import GateError
from gate.model.plan import Bound, Environment, Export, Input, Model, Runtime
from tests.config.parsing import error, errors, model, plan, with_keys

DEFAULTS = """
    defaults:
      args: {width: 8, depth: 2}
      export: {opset: 17, exporter: torchscript}
      steps: [fp16, optimize]
      seed: 3
    models:
      plain: {source: a.py:f}
      changed: {source: a.py:f, args: {depth: 4}, export: {opset: 18}, steps: [int8]}
      unset: {source: a.py:f, args: {depth: null}, export: null, seed: ~}
"""
MATRIX = """
    models:
      net:
        source: a.py:f
        matrix: {export.opset: [17, 18], args.mode: [a, b]}
      network: {source: a.py:f}
"""


def test_the_smallest_config_gets_every_default():
    found = model("inputs:", "  x: {shape: [batch, 3]}")
    assert found == Model("net", "net.py:build", inputs={"x": Input(("batch", 3), "float32")})
    assert (found.seed, found.timeout, found.cache, found.runtimes) == (0, 900, True, (Runtime("onnxruntime"),))


def test_mappings_merge_with_defaults_and_lists_replace():
    plain, changed, _ = plan(DEFAULTS).models
    assert (plain.args, [step.name for step in plain.steps]) == ({"width": 8, "depth": 2}, ["fp16", "optimize"])
    assert (changed.args, changed.export, changed.seed) == ({"width": 8, "depth": 4}, Export("torchscript", 18), 3)
    assert [step.name for step in changed.steps] == ["int8"]


def test_null_unsets_a_default():
    unset = plan(DEFAULTS).models[2]
    assert (unset.args, unset.export, unset.seed) == ({"width": 8}, Export(), 0)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("1e-4", 1e-4), ("1E3", 1000.0), (".5", 0.5), ("-.inf", float("-inf")), ("010", 10), ("0o10", 8)],
        *[("0x1F", 31), ("true", True), ("False", False), ("null", None), ("'3'", "3"), ("!!str 3", "3")],
        *[(word, word) for word in ("off", "on", "yes", "no", "None", "12:30", "1_000", "2024-01-02")],
    ],
)
def test_scalars_read_as_in_yaml_1_2(text, value):
    found = model("args:", f"  a: {text}").args["a"]
    assert (found, type(found)) == (value, type(value))


def test_a_python_version_keeps_its_zero():
    found = plan("python: 3.10\nenvironments:\n  old: {python: 3.10, requirements: [mxnet==1.9.1]}\n" + with_keys())
    assert (found.python, found.environments) == ("3.10", {"old": Environment("3.10", ("mxnet==1.9.1",))})


def test_an_omitted_half_of_a_tolerance_is_zero():
    tolerance = model("tolerance: {rtol: 1e-3, outputs: {y: {atol: 2}}, ops: {Conv: {rtol: 1}}}").tolerance
    assert (tolerance.every_output, tolerance.outputs, tolerance.ops) == (
        Bound(1e-3, 0),
        {"y": Bound(0, 2)},
        {"Conv": Bound(1, 0)},
    )
    assert model("tolerance: {ops: {Conv: {rtol: 1}}}").tolerance.every_output is None


def test_steps_and_runtimes_have_short_and_long_forms():
    steps = model("steps: [fp16, {opset: 19}, {call: s.py:f}, {fp16: {options: {a: 1}}}, {name: int8}]").steps
    assert [step.id for step in steps] == ["fp16", "opset", "call", "fp16-2", "int8"]
    assert (steps[1].opset, steps[2].call, steps[3].options) == (19, "s.py:f", {"a": 1})
    runtimes = model("runtimes: [tvm, {name: onnxruntime, provider: CUDA}, {name: mxnet, id: old}]").runtimes
    assert [runtime.id for runtime in runtimes] == ["tvm", "onnxruntime-CUDA", "old"]


@pytest.mark.parametrize(("text", "size"), [("1000", 1000), ("50MB", 50_000_000), ("1.5 GiB", 3 << 29)])
def test_sizes_take_units(text, size):
    assert model(f"policy: {{max_size: {text}}}").policy.max_size == size


def test_a_matrix_gives_one_named_model_for_each_combination():
    assert [(m.name, m.base, m.export.opset, m.args) for m in plan(MATRIX).models[:4]] == [
        (f"net[opset={opset},mode={mode}]", "net", opset, {"mode": mode}) for opset in (17, 18) for mode in "ab"
    ]


def test_matrix_keys_that_end_alike_are_named_in_full():
    assert model("matrix: {args.seed: [1], seed: [2]}").name == "net[args.seed=1,seed=2]"


def test_a_known_failure_can_be_kept_to_some_variants():
    entry = "known_failures: [{op: Conv, reason: upstream, when: {export.opset: 17}}]"
    found = plan(with_keys("matrix: {export.opset: [17, 18]}", entry)).models
    assert [len(each.known_failures) for each in found] == [1, 0]


@pytest.mark.parametrize(
    ("patterns", "places"),
    [
        ([], [0, 1, 2, 3, 4]),
        (["net"], [0, 1, 2, 3]),
        (["net[opset=18,mode=a]"], [2]),
        (["*mode=b]"], [1, 3]),
        (["networ?", "net[opset=17,*", "network"], [0, 1, 4]),
    ],
)
def test_models_are_selected_by_name_base_or_wildcard(patterns, places):
    models = plan(MATRIX).models
    assert list(select.by_name(models, patterns)) == [models[place] for place in places]


@pytest.mark.parametrize("pattern", ["netwrk", "[n]etwork", "networ."])
def test_a_selection_that_matches_nothing_is_an_error(pattern):
    with pytest.raises(GateError, match=r"matches no model\. Did you mean 'network'"):
        select.by_name(plan(MATRIX).models, ["net", pattern])


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("source: other.py:f", "duplicate key 'source', first set on line 3"),
        ("tolerence: {rtol: 1}", "unknown key 'tolerence' in models.net. Did you mean 'tolerance'?"),
        ("export: {opsets: 17}", "unknown key 'opsets' in models.net.export. Did you mean 'opset'?"),
        ("matrix: {export.opsett: [17, 18]}", "Did you mean 'opset'?"),
        ("inputs: {x: {shape: [None, 3]}}", "shape[0] must be a size or the name of a dynamic axis, but is 'None'"),
        ("inputs: {x: {shape: [3, -1]}}", "shape[1] must be a size or the name of a dynamic axis, but is '-1'"),
        ("inputs: {x: {shape: [null]}}", "Name a dynamic axis"),
        ("inputs: {x: {dtype: int64}}", "needs the key 'shape'"),
        ("inputs: {x: {shape: [1], dtype: flaot32}}", "Did you mean 'float32'?"),
        ("inputs: {x: {shape: [1], range: [0, 1], values: [1]}}", "set only one of range and values"),
        ("inputs: {x: {shape: [1], range: [2, 1]}}", "[lowest, highest]"),
        ("inputs: {x: {shape: [1], dtype: uint8, range: [0, 256]}}", "256 is not a value of dtype uint8"),
        ("inputs: {x: {shape: [3], value: [1, 2]}}", "'value' has shape [2], but 'shape' is [3]"),
        ("inputs: {x: {value: [[1, 2], [3]]}}", "differ in length"),
        ("export: {call: e.py:f, opset: 17}", "'call' stands alone"),
        ("steps: [fp32]", "one of fp16, int8, optimize"),
        ("runtimes: [onnxruntime, onnxruntime]", "the same id"),
        ("runtimes: []", "a list of 1 or more"),
        ("environment: legacy", "'legacy' is not in 'environments'"),
        ("known_failures: [{op: Conv}]", "needs the key 'reason'"),
        ("known_failures: [{op: Conv, reason: r, runtime: tvm}]", "not one of this model's runtimes"),
        ("outputs: [null]", "keep at least one output"),
        ("tolerance: {rtol: -1}", "a number of 0 or more"),
        ("tolerance: {atol: .inf}", "a number of 0 or more"),
        ("cache: off", "must be true or false, but is 'off'"),
        ("timeout: 10m", "must be a number"),
        ("args: !!python/object/apply:os.getcwd {}", "is not supported"),
    ],
)
def test_a_mistake_names_its_line_and_cause(line, said):
    message = error(line)
    assert message.startswith("gate.yaml:4: ")
    assert said in message


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "but is empty"),
        ("version: 1", "needs the key 'models'"),
        ("models: {}", "a gate that checks nothing cannot pass"),
        ("models: [a]", "must be a mapping"),
        ("models: {a: {seed: 1}}", "needs the key 'source'"),
        ("models: {a: {source: net.pt}}", "must be file.py:callable"),
        ("models: {a: {source: a.onnx}}\nversion: 2", "gate.yaml:2: version"),
        ("models: {a: {source: a.onnx}}\n---\nmodels: {}", "gate.yaml:3: a second YAML document"),
        ("models: {a: {source: a.onnx, matrix: {seed: [1, 1]}}}", "two models are named 'a[seed=1]'"),
        ("models: {a: {source: a.py:f, inputs: {x: [batch]}, dims: {btach: [1]}}}", "Did you mean 'batch'?"),
    ],
)
def test_a_config_that_cannot_gate_is_refused(text, said):
    assert said in "\n".join(errors(text))


def test_all_errors_come_at_once_in_the_order_of_their_lines():
    found = errors("""
        pyton: 3.11
        models:
          a:
            source: a.py:f
            seed: 1
            seed: 2
            inputs:
              x: {shape: [-1], dtype: real}
          b:
            source: b.py:f
            matrix:
              export.opset:
                - newest
                - latest
    """)
    assert [int(line.split(":")[1]) for line in found] == [1, 6, 8, 8, 13, 14]


def test_a_mistake_in_defaults_is_told_once():
    (message,) = errors("defaults:\n  sead: 1\nmodels:\n  a: {source: a.onnx}\n  b: {source: b.onnx}")
    assert message.startswith("gate.yaml:2: unknown key 'sead'")
