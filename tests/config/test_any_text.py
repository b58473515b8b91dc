"""Any text gives a plan that survives the trip to a judge, or a config error that names a line."""

import json
import re

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gate import records
from gate.config import keys, load
from gate.errors import GateError
from gate.model.plan import Model

seeded = settings(max_examples=400, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)

FULL = {
    "version": 1,
    "environments": {"old": {"python": "3.10", "requirements": ["mxnet"]}},
    "defaults": {"seed": 1, "dims": {"batch": [2, 1]}},
    "models": {
        "net": {
            "source": "net.py:build",
            "args": {"width": 3},
            "inputs": {
                "x": {"shape": ["batch", 3], "dtype": "int64", "range": [0, 9]},
                "y": {"shape": [2], "value": [1, 2]},
                "z": {"shape": "1x2", "dtype": "string", "values": ["a"]},
            },
            "outputs": ["y", None],
            "export": {"opset": 18, "options": {"a": 1}},
            "steps": ["fp16", {"opset": 19, "tolerance": {"rtol": 0.1}}, {"int8": {"options": {}}}],
            "runtimes": ["onnxruntime", {"name": "mxnet", "environment": "old"}],
            "tolerance": {"atol": 0.1, "ops": {"Conv": {"rtol": 1}}},
            "known_failures": [{"op": "Conv", "reason": "r", "runtime": "mxnet", "when": {"args.width": [1]}}],
            "policy": {"max_size": "1MB", "deny_ops": ["Loop"], "min_coverage": 0.5},
            "matrix": {"args.width": [1, 2]},
        }
    },
}
WORDS = sorted({*keys.TOP, *keys.MODEL, *keys.INPUT, *keys.STEP, *keys.RUNTIME, *keys.TOLERANCE, *keys.EXPORT})
WORDS += ["<<", "a.py:f", "a.onnx", "batch", "string", "bool", "float16", "1x2", "1e999", ".nan", "inputs.x.shape", ""]
SYNTAX = [
    *"[]{},#'\"\\\n\t?|>%",
    ": ",
    "- ",
    "\n  ",
    "&a ",
    "*a",
    "<<: ",
    "!!int ",
    "!!map ",
    "---\n",
    "\\U",
    "\\ud800",
]
words = st.sampled_from(WORDS)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=6,
)


def slots(value):
    """Every (container, key) in a tree."""
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


def is_plan_or_error(data):
    try:
        plan = load.parse(data, "gate.yaml")
    except GateError as error:
        assert re.match(r"gate\.yaml:[1-9]\d*: \S", str(error))
        return False
    assert plan.models
    for model in plan.models:
        sent = json.dumps(records.dump(model))
        assert records.load(Model, json.loads(sent)).name == model.name
    return True


def test_the_config_that_is_mutated_starts_valid():
    assert is_plan_or_error(json.dumps(FULL).encode())


@seeded
@given(st.binary(max_size=50) | st.lists(st.sampled_from(SYNTAX + WORDS)).map("".join).map(str.encode))
def test_any_bytes(data):
    is_plan_or_error(data)


@seeded
@given(st.integers(0, 2000), st.integers(0, 8), st.sampled_from(SYNTAX))
def test_any_slip_of_the_keyboard(place, length, typed):
    text = json.dumps(FULL, indent=1).replace('"', "")
    place %= len(text)
    is_plan_or_error((text[:place] + typed + text[place + length :]).encode())


@settings(seeded, max_examples=1000)
@given(st.sampled_from(range(len(list(slots(FULL))))), anything, st.none() | words)
def test_any_value_under_any_key(place, value, new_key):
    config = json.loads(json.dumps(FULL))
    container, key = list(slots(config))[place]
    container[new_key if new_key and isinstance(container, dict) else key] = value
    is_plan_or_error(json.dumps(config, ensure_ascii=False).encode(errors="replace"))
