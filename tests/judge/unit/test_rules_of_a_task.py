"""Masks, metrics, lossy budgets, providers that fall back, and originals that do not repeat themselves."""

import numpy as np
import pytest

from gate.judge.execute.onnx_original import OnnxOriginal
from gate.judge.execute.runner import STAND_IN
from gate.judge.explain import reasons
from gate.judge.lossy import budgets
from gate.judge.numerics import agreement
from gate.judge.observe import fallback
from gate.judge.stop import Stop
from gate.model.plan import Tolerance
from gate.model.result import RuntimeUsed, Source
from gate.worker import values
from tests.judge.unit import test_quantized
from tests.judge.unit.local import Pair, nodes_with, op_at, passes, small

F = np.float32
MASKED = {"inputs": "float[4, 8] x, int64[4, 8] mask"}


def test_positions_that_a_mask_hides_are_not_compared(tmp_path):
    source = small("on = Cast<to = 9>(mask) t = Tanh(x) y = Where(on, t, t)", **MASKED)
    padding_differs = small("on = Cast<to = 9>(mask) t = Tanh(x) y = Where(on, t, x)", **MASKED)
    tokens_differ = small("on = Cast<to = 9>(mask) t = Tanh(x) y = Where(on, x, t)", **MASKED)
    tolerance = Tolerance(masks={"y": "mask"})
    assert not passes(Pair(tmp_path, source, padding_differs).check())
    assert passes(Pair(tmp_path, source, padding_differs, tolerance=tolerance).check())
    assert not passes(Pair(tmp_path, source, tokens_differ, tolerance=tolerance).check())
    with pytest.raises(Stop, match="names 'other', but the inputs are x, mask"):
        Pair(tmp_path, source, source, tolerance=Tolerance(masks={"y": "other"})).check()


def test_the_built_in_metrics():
    scores = F([[1, 2], [4, 3]])
    assert agreement.top1(F([[0, 1], [0, 1]]), scores) == 0.5
    assert agreement.top1(np.array([1, 2, 3, 4]), np.array([1, 2, 3, 0])) == 0.75
    assert agreement.cosine(F([[2, 4], [3, -4]]), scores) == pytest.approx(0.5)
    assert agreement.top1(scores[:0], scores[:0]) is None
    with pytest.raises(ValueError, match="no classes"):
        agreement.top1(scores[:, :1], scores[:, :1])


HALVED = "l = Mul(x, large) h = Cast<to = 10>(l) t = Neg(h) y = Cast<to = 1>(t)"


def test_a_conversion_gets_the_budget_of_what_it_adds(tmp_path):
    exact = test_quantized.network()
    pair = Pair(tmp_path, exact, test_quantized.quantized(tmp_path, exact, "dynamic"))
    before, after = pair.stage.original.graph, pair.stage.graph
    assert (budgets.added(before, after), budgets.added(after, after)) == ("int8", None)
    assert budgets.computes_on_rounded(after) and budgets.quantizes_more(before, after)
    halved = Pair(tmp_path, small("y = Neg(x)"), small(HALVED, large=F(1)))
    assert budgets.added(halved.stage.original.graph, halved.stage.graph) == "fp16"


def test_an_overflow_of_float16_fails_once_where_it_starts(tmp_path):
    source = small("l = Mul(x, large) h = Identity(l) t = Neg(h) y = Identity(t)", large=F(1e6))
    check = Pair(tmp_path, source, small(HALVED, large=F(1e6)), tolerance=Tolerance(budget="fp16")).check()
    (failed,) = [each for each in check.ops if each.verdict.status == "fail"]
    assert failed.verdict.difference.non_finite and "h" in [member.label.name for member in failed.members]


@pytest.mark.parametrize(("provider", "words"), [("CPU", "fell back to CPU"), (STAND_IN, "only within the whole file")])
def test_a_node_that_ran_elsewhere_is_no_evidence(tmp_path, provider, words):
    built = small("a = Tanh(x) y = Sin(a)")
    pair = Pair(tmp_path, built, built)
    check = pair.check()
    pair.runner.backend.used = RuntimeUsed("gpu", "onnxruntime", "local", "GPU")
    kernels = [{"name": "a", "provider": "GPU"}, {"name": "y", "provider": provider}]
    pair.runner.ran_in_file[pair.stage.graph.path] = kernels
    placed = [part for each in check.ops for part in fallback.placed(each)]
    assert [(each.verdict.status, each.verdict.evidence) for each in placed] == [
        ("pass", "alone"),
        ("unchecked", "none"),
    ]
    assert words in reasons.of(placed[1]) and fallback.ran_nothing(pair.stage, pair.runner) is None
    del kernels[0]
    assert "GPU ran no node" in fallback.ran_nothing(pair.stage, pair.runner)


def drifting(tmp_path, by, body="y = Tanh(x)"):
    """An original whose first answers were off by so much."""
    built = small(body, big=F(30000))
    pair = Pair(tmp_path, built, built)
    for sample in pair.sampler.samples:
        sample.outputs[0] = pair.store.save(values.load(sample.outputs[0]) + F(by))
    return pair


def test_an_original_that_does_not_repeat_itself_stops_the_check(tmp_path):
    with pytest.raises(Stop, match="not deterministic"):
        drifting(tmp_path, 0.002).check()


def test_one_that_differs_by_its_own_rounding_does_not(tmp_path):
    assert not nodes_with(drifting(tmp_path, 0.002, "s = Add(x, big) y = Sub(s, big)").check(), "fail")


def test_state_that_it_keeps_is_a_failed_op(tmp_path, monkeypatch):
    monkeypatch.setattr(OnnxOriginal, "state_writes", lambda *_: {"queue": Source("python", line=7)})
    with pytest.raises(Stop, match="writes 'queue' for its next call") as stopped:
        drifting(tmp_path, 1).check()
    assert [(op.status, op.sources[0].line) for op in stopped.value.ops] == [("fail", 7)]


def test_a_node_that_does_not_load_fails_and_those_after_it_are_still_judged(tmp_path):
    broken = small("a = Tanh(x) y = Sin(a)")
    broken.graph.node[0].op_type = "Unheard"
    check = Pair(tmp_path, small("a = Tanh(x) y = Sin(a)"), broken).check()
    assert (op_at(check, "a").op.fault, op_at(check, "y").verdict.status) == ("load", "pass")
