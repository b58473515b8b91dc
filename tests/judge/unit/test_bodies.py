"""The bodies of If, Loop and Scan are judged op by op, and a body that never ran is not judged."""

import numpy as np
import pytest

from gate.judge.execute import unroll
from gate.model.plan import Input
from tests.judge.unit.local import Pair, nodes_with, outputs_pass, small
from tests.support import random

BLOCK = "float[4, 8]"


def branching(then="Sin", otherwise="Cos", test="Greater"):
    first = f"t () => ({BLOCK} b) {{ a = {then}(h) b = Mul(a, h) }}"
    second = f"e () => ({BLOCK} c) {{ c = {otherwise}(h) }}"
    body = f"h = Tanh(x) on = {test}(flag, zero) r = If<then_branch = {first}, else_branch = {second}>(on) y = Exp(r)"
    return small(body, f"{BLOCK} x, int64 flag", zero=np.int64(0))


def flag(value):
    return {"flag": Input((), "int64", value=value)}


def looping(step="Add", turns=3):
    inner = f"on = Identity(go) m = MatMul(s, w) t = {step}(m, h) k = Sin(t)"
    body = f"b (int64 i, bool go, {BLOCK} s) => (bool on, {BLOCK} t, {BLOCK} k) {{ {inner} }}"
    text = f"h = Tanh(x) r, all = Loop<body = {body}>(turns, true, x) y = Add(r, all)"
    return small(text, outputs=f"float[{turns}, 4, 8] y", turns=np.int64(turns), true=True, w=random(8, 8) / 4)


def scanning(step="Add"):
    body = f"b (float[4] s, float[4] column) => (float[4] t, float[4] k) {{ t = {step}(s, column) k = Sin(t) }}"
    options = "num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [1], scan_input_directions = [1]"
    return small(f"last, y = Scan<body = {body}, {options}>(start, x)", start=random(4))


def verdicts(check):
    return {
        member.label.name: (each.verdict.status, each.verdict.evidence, member.within)
        for each in check.ops
        for member in each.members
    }


def test_a_branch_that_no_sample_takes_is_not_judged(tmp_path):
    check = Pair(tmp_path, branching(), branching(otherwise="Neg"), inputs=flag(1)).check()
    assert verdicts(check) == {
        "h": ("pass", "alone", None),
        "on": ("pass", "alone", None),
        "a": ("pass", "alone", "r/then_branch"),
        "b": ("pass", "alone", "r/then_branch"),
        "c": ("unchecked", "none", "r/else_branch"),
        "r": ("unchecked", "weak", None),
        "y": ("pass", "alone", None),
    }


@pytest.mark.parametrize(
    ("source", "exported", "inputs", "blamed"),
    [
        (branching(), branching(then="Erf"), flag(1), ["a"]),
        (branching(), branching(otherwise="Neg"), flag(0), ["c"]),
        (looping(), looping("Sub"), None, ["t"]),
        (scanning(), scanning("Mul"), None, ["t"]),
    ],
)
def test_a_fault_in_a_body_is_one_op(tmp_path, source, exported, inputs, blamed):
    assert nodes_with(Pair(tmp_path, source, exported, inputs=inputs).check(), "fail") == [blamed]


def test_a_wrong_condition_is_blamed_and_not_the_branch(tmp_path):
    check = Pair(tmp_path, branching(), branching(test="Less"), inputs=flag(1)).check()
    assert nodes_with(check, "fail") == [["on", "r"]]


@pytest.mark.parametrize("built", [looping(), scanning()])
def test_every_node_of_a_right_loop_is_judged_once(tmp_path, built):
    check = Pair(tmp_path, built, built).check()
    names = [member.label.name for each in check.ops for member in each.members]
    (holder,) = [node for node in built.graph.node if node.op_type in ("Loop", "Scan")]
    assert sorted(names) == sorted(
        [*(n.name for n in built.graph.node), *(n.output[0] for n in holder.attribute[0].g.node)]
    )
    assert outputs_pass(check) and {each.verdict.status for each in check.ops} == {"pass"}


def test_a_loop_that_is_too_long_to_unroll_is_merged(tmp_path, monkeypatch):
    monkeypatch.setattr(unroll, "MOST_REPEATED_NODES", 10)
    found = verdicts(Pair(tmp_path, looping(turns=9), looping(turns=9)).check())
    assert (found["r"], found["t"]) == (("pass", "merged", None), ("pass", "merged", "r/body"))
    assert nodes_with(Pair(tmp_path, looping(turns=9), looping("Sub", 9)).check(), "fail") == [["r"]]
