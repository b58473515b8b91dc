"""Ops that are right alone, in a file that is not."""

import numpy as np
import onnx
import pytest

from gate.judge.execute.runner import RunFailure
from gate.model.plan import Input
from tests.judge.unit import local
from tests.judge.unit.local import Pair, nodes_with, op_at, outputs_pass, passes, renamed, small

F = np.float32
CHAIN = "a = Tanh(x) b = Sin(a) c = Exp(b) d = Cos(c)"


def break_optimizer(monkeypatch, *, raises):
    """Make the runtime get Exp wrong after Sin, but only when it may optimize."""
    run = local.LocalSession.run

    def fused(self, feed):
        built = onnx.load(self.model) if isinstance(self.model, str) else onnx.load_from_string(self.model)
        if self.optimize and {"Sin", "Exp"} <= {node.op_type for node in built.graph.node}:
            if raises:
                raise RunFailure("run", "no kernel for node (c)")
            next(node for node in built.graph.node if node.op_type == "Exp").op_type = "Softplus"
            self.model = built.SerializeToString()
        return run(self, feed)

    monkeypatch.setattr(local.LocalSession, "run", fused)


@pytest.mark.parametrize("raises", [False, True])
def test_the_shortest_run_that_the_optimizer_breaks_is_one_failed_op(tmp_path, monkeypatch, raises):
    break_optimizer(monkeypatch, raises=raises)
    built = small(f"{CHAIN} y = Neg(d)")
    check = Pair(tmp_path, built, built).check()
    assert (nodes_with(check, "fail"), op_at(check, "c").op.fault) == ([["b", "c"]], "fusion")


def test_it_is_found_behind_a_threshold_that_hides_it(tmp_path, monkeypatch):
    break_optimizer(monkeypatch, raises=False)
    built = small(f"{CHAIN} y = Greater(d, far)", outputs="bool[4, 8] y", far=F(50))
    check = Pair(tmp_path, built, built).check()
    assert outputs_pass(check) and nodes_with(check, "fail") == [["b", "c"]]


def test_a_node_that_runs_only_alone_is_blamed_by_the_runtimes_error(tmp_path, monkeypatch):
    run = local.LocalSession.run

    def refusing(self, feed):
        if isinstance(self.model, str) and self.model.endswith("export.onnx"):
            raise RunFailure("run", "shape mismatch at node (c)")
        return run(self, feed)

    monkeypatch.setattr(local.LocalSession, "run", refusing)
    built = small(f"{CHAIN} y = Neg(d)")
    assert op_at(Pair(tmp_path, built, built).check(), "c").op.fault == "run in file"


EXACT_SIGMOID = "n = Neg(x) e = Exp(n) d = Add(e, one) s = Div(one, d)"
FAINT = {"x": Input((4, 8), "float32", range=(-16, -13))}


def after_sigmoid(tmp_path, last):
    graphs = [small(f"{first} {last}", one=F(1), pixels=F(255)) for first in (EXACT_SIGMOID, "s = Sigmoid(x)")]
    return Pair(tmp_path, *graphs, inputs=FAINT).check()


def test_an_error_within_the_tolerance_fails_where_a_logarithm_magnifies_it(tmp_path):
    assert op_at(after_sigmoid(tmp_path, "y = Log(s)"), "s").op.fault == "magnified"


def test_it_passes_where_it_is_only_scaled(tmp_path):
    check = after_sigmoid(tmp_path, "y = Mul(s, pixels)")
    assert passes(check) and check.pardons == ["approximation"]


def test_an_op_that_the_export_lacks_fails_and_the_nodes_beside_it_pass(tmp_path):
    check = Pair(
        tmp_path, small(f"{CHAIN} y = Neg(d)"), renamed(small("a = Tanh(x) c = Exp(a) d = Cos(c) y = Neg(d)"))
    ).check()
    (failed,) = [each for each in check.ops if each.verdict.status == "fail"]
    assert (failed.op.fault, failed.members, failed.op.sources[0].op) == ("dropped", (), "Sin")
    assert not nodes_with(check, "unchecked")


def test_a_loop_whose_body_declares_its_counter_with_rank_1_passes(tmp_path):
    built = small(
        """y, marks = Loop(turns, go, x) <body = b (int64[1] i, bool[1] c, float[4, 8] a) =>
               (bool[1] d, float[4, 8] o, float[2] t) {
             d = Identity(c) f = Cast<to = 1>(i) t = Concat<axis = 0>(f, f) u = Sin(a) o = Add(u, f)
           }>""",
        outputs="float[4, 8] y, float[3, 2] marks",
        turns=np.array([3]),
        go=np.array([True]),
    )
    assert passes(Pair(tmp_path, built, built).check())
