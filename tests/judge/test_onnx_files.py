"""ONNX against ONNX: with names and without, through subgraphs, functions and external data."""

import numpy as np
import onnx
import pytest

from tests.support import failed_nodes, failed_ops, messages, mlp, model, random, stages

LAYERS = 12


def tower(faults=()):
    """Residual blocks. `faults` maps a node's name to another right-hand side, or a weight's to a factor."""
    faults, lines, weights = dict(faults), {}, {}
    for i in range(LAYERS):
        weights[f"w{i}"] = random(8, 8, seed=i) * np.float32(faults.pop(f"w{i}", 1) / 4)
        lines |= {f"m{i}": f"MatMul(h{i}, w{i})", f"a{i}": f"Tanh(m{i})", f"h{i + 1}": f"Add(h{i}, a{i})"}
    body = "\n".join(f"{name} = {text}" for name, text in (lines | faults).items())
    return model(f"g (float[n, 8] h0) => (float[n, 8] h{LAYERS}) {{ {body} }}", **weights)


def renamed(built):
    """Tensors lose their names; nodes keep theirs, which the gate does not use, so that tests can tell them."""
    names = {name: f"t{i}" for i, name in enumerate(sorted(node.output[0] for node in built.graph.node[:-1]))}
    for node in built.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    return built


def small(body, inputs="float[4, 8] x", outputs="float[4, 8] y", after="", **weights):
    return model(f"g ({inputs}) => ({outputs}) {{ {body} }} {after}", **weights)


def looping(step):
    body = f"b (int64 i, bool go, float[4, 8] s) => (bool on, float[4, 8] t) {{ on = Identity(go) t = {step}(s, h) }}"
    return small(f"h = Tanh(x) r = Loop<body = {body}>(three, true, x) y = Sin(r)", three=np.int64(3), true=True)


def with_function(op):
    function = f'<domain: "local", opset_import: ["" : 18]> F (a) => (b) {{ c = {op}(a) b = Abs(c) }}'
    return small("h = Tanh(x) f = local.F(h) y = Sin(f)", after=function)


def shifted(op):
    text = f"s = {op}(x, bias) r = Transpose(s) p = Softmax<axis = 0>(r) y = Transpose(p)"
    return small(text, bias=random(4, 1) / 3)


def with_ties(last):
    return small(f"r = Round(x) y = ArgMax<axis = 1, select_last_index = {last}>(r)", outputs="int64[4, 1] y")


FAULTS = {
    "one-percent": ({"w5": 1.01}, [["m5"]]),
    "first": ({"m0": "Mul(h0, h0)"}, [["m0"]]),
    "last": ({"h12": "Sub(h11, a11)"}, [["h12"]]),
    "apart": ({"a1": "Sigmoid(m1)", "h7": "Sub(h6, a6)", "w10": 0.9}, [["a1"], ["h7"], ["m10"]]),
    "in-a-row": ({"w4": 0.9, "a4": "Softsign(m4)"}, [["m4"], ["a4"]]),
    "all-stale": ({f"w{i}": 1.05 for i in range(LAYERS)}, [[f"m{i}"] for i in range(LAYERS)]),
    "not-a-number": ({"a3": "Log(m3)"}, [["a3"]]),
    "other-shape": ({"a3": "ReduceMax(m3)"}, [["a3"]]),
    "cannot-run": ({"a3": "Det(m3)"}, [["a3"]]),
    "rewritten": ({"h3": "Sum(a2, h2)"}, []),
}
PAIRS = {
    **{name: (tower(), tower(faults), nodes) for name, (faults, nodes) in FAULTS.items()},
    **{f"{name}-renamed": (tower(), renamed(tower(faults)), nodes) for name, (faults, nodes) in FAULTS.items()},
    "loop": (looping("Add"), looping("Add"), []),
    "loop-fault": (looping("Add"), looping("Mul"), [["t"]]),
    "function-fault": (with_function("Cos"), with_function("Exp"), [["f"]]),
    "hidden-by-softmax": (shifted("Add"), shifted("Sub"), [["s"]]),
    "hidden-by-softmax-renamed": (shifted("Add"), renamed(shifted("Sub")), [["s"]]),
    "extra-node": (small("h = Tanh(x) y = Sin(h)"), small("h = Tanh(x) e = Abs(h) y = Sin(e)"), [["e"]]),
    "decomposed": (small("y = Softsign(x)"), small("a = Abs(x) b = Add(a, one) y = Div(x, b)", one=np.float32(1)), []),
    "reused-name": (
        small("h = Mul(x, two) y = Mul(h, three)", two=np.float32(2), three=np.float32(3)),
        small("h = Mul(x, three) y = Mul(h, two)", two=np.float32(2), three=np.float32(3)),
        [],
    ),
    "ties": (with_ties(0), with_ties(1), [["y"]]),
    "random": (small("n = RandomNormalLike(x) y = Add(x, n)"), small("n = RandomNormalLike(x) y = Add(n, x)"), []),
    "random-fault": (
        small("n = RandomNormalLike(x) y = Add(x, n)"),
        small("n = RandomNormalLike(x) y = Sub(x, n)"),
        [["y"]],
    ),
}
TWO = "float[4, 8] y, float[4, 8] z"
OTHERS = {
    "swapped": (small("y = Sin(x) z = Cos(x)", outputs=TWO), small("z = Sin(x) y = Cos(x)", outputs=TWO), {}),
    "fewer-outputs": (small("y = Sin(x) z = Cos(x)", outputs=TWO), small("y = Sin(x)"), {}),
    "all-nan": (*[small("a = Abs(x) n = Neg(a) y = Log(n)")] * 2, {}),
    "source-cannot-run": (*[small("h = Tanh(x) d = Det(h) y = Add(h, d)")] * 2, {}),
    "loose": (mlp(), mlp(scale=1.01), {"tolerance": {"atol": 0.1, "ops": {"MatMul": {"rtol": 0.02, "atol": 1e-5}}}}),
    "loose-outputs-only": (mlp(), mlp(scale=1.01), {"tolerance": {"atol": 0.1}}),
    "strict": (mlp(), mlp(scale=1.00001), {"tolerance": {"outputs": {"y": {"atol": 1e-9}}}}),
    "stale-known": (mlp(), mlp(), {"known_failures": [{"op": "Relu", "reason": "mended since"}]}),
    "policy": (
        mlp(),
        mlp(),
        {"policy": {"deny_ops": ["Soft*"], "allow_ops": ["MatMul"], "max_opset": 17, "max_size": 100}},
    ),
    "policy-met": (
        mlp(),
        mlp(),
        {"policy": {"allow_ops": ["*"], "max_opset": 18, "max_size": "1MB", "min_coverage": 1}},
    ),
    "coverage": (*PAIRS["random"][:2], {"policy": {"min_coverage": 0.9}}),
}


@pytest.fixture(scope="module")
def outcome(shared_project):
    models = {}
    for name, (source, exported, rest) in (PAIRS | OTHERS).items():
        shared_project.write(f"{name}-a.onnx", source)
        shared_project.write(f"{name}-b.onnx", exported)
        keys = rest if isinstance(rest, dict) else {}
        models[name] = {"source": f"{name}-a.onnx", "exported": f"{name}-b.onnx", **keys}
    return shared_project.check(models)


@pytest.mark.parametrize("name", PAIRS)
def test_exactly_the_faulty_nodes_fail(outcome, name):
    assert failed_nodes(outcome[name]) == PAIRS[name][2]
    assert outcome[name]["status"] == ("fail" if PAIRS[name][2] else "pass"), messages(outcome[name])


def test_a_failed_op_fails_the_model_even_when_the_outputs_pass(outcome):
    assert stages(outcome["hidden-by-softmax"]) == stages(outcome["loose-outputs-only"]) == ["ops"]


def test_outputs_pair_by_order_and_unequal_counts_fail(outcome):
    assert [output["status"] for output in outcome["swapped"]["outputs"]] == ["fail", "fail"]
    assert "has 1 outputs, where the original has 2" in messages(outcome["fewer-outputs"])


def test_all_nan_on_both_sides_is_not_a_pass(outcome):
    assert outcome["all-nan"]["status"] == "fail" and "all NaN" in messages(outcome["all-nan"])


def test_a_source_that_cannot_run_is_pinned_to_its_node(outcome):
    assert failed_nodes(outcome["source-cannot-run"]) == [["d"]]


def test_a_configured_tolerance_is_applied_as_written(outcome):
    assert outcome["loose"]["status"] == "pass"
    (output,) = outcome["strict"]["outputs"]
    assert output["status"] == "fail" and output["tolerance"] == {"kind": "configured", "rtol": 0, "atol": 1e-9}
    assert output["max_abs_error"] <= output["would_pass"]["atol"] < 2 * output["max_abs_error"]
    assert not failed_ops(outcome["strict"])


def test_a_known_failure_that_matches_nothing_fails(outcome):
    assert stages(outcome["stale-known"]) == ["known_failures"]


def test_each_breach_of_policy_is_a_finding(outcome):
    found = messages(outcome["policy"])
    assert all(text in found for text in ("Softmax is in deny_ops", "Relu is not in allow_ops", "opset 18", "max_size"))
    assert outcome["policy-met"]["status"] == "pass"
    assert stages(outcome["coverage"]) == ["policy"]


def test_compare_needs_no_config_and_reads_external_data(project):
    text = "h = MatMul(x, w) r = Reshape(h, shape) y = Relu(r)"
    for name, factor in (("a", 1), ("b", 1.01)):
        built = small(
            text, "float[n, 64] x", "float[n, 8, 8] y", w=random(64, 64) * np.float32(factor), shape=[0, 8, 8]
        )
        onnx.save(built, project.folder / f"{name}.onnx", save_as_external_data=True, location=name)
    same = project.run("compare", "a.onnx", "a.onnx", "--dim", "n=5,2")
    assert same.code == 0, same.stdout
    different = project.run("compare", "a.onnx", "b.onnx")
    assert (different.code, failed_nodes(different.model)) == (1, [["h"]])
    assert project.run("compare", "a.onnx", "missing.onnx").code == 2
    assert "tolerance.rtol must be a number" in project.run("compare", "a.onnx", "b.onnx", "--rtol", "x").stderr
