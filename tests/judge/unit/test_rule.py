"""The one rule, on observations alone."""

import itertools
from collections import Counter

import pytest

from gate.judge.decide import rule
from gate.judge.decide.difference import Difference
from gate.judge.decide.observation import Observation, Retry
from gate.judge.decide.rule import decide

WRONG, RIGHT = Difference(False, "differs", 1.0, 50.0), Difference(True, None, 1e-7, 0.01)
AGREES, DIFFERS = Observation(difference=RIGHT), Observation(difference=WRONG)
BLIND = Observation(doubt="constant")


def made_up(reach, **more):
    return Observation(difference=WRONG, origin="made up", reach=reach, **more)


@pytest.mark.parametrize(
    ("observations", "status", "evidence"),
    [
        ([AGREES], "pass", "alone"),
        ([DIFFERS], "fail", "alone"),
        ([AGREES, DIFFERS, BLIND], "fail", "alone"),
        ([Observation(difference=WRONG, origin="search")], "fail", "alone"),
        ([Observation(difference=WRONG, retry=Retry("rounding", RIGHT))], "pass", "alone"),
        ([Observation(difference=WRONG, retry=Retry("rounding", WRONG))], "fail", "alone"),
        ([Observation(difference=WRONG, retry=Retry("rounding", RIGHT), doubt="all rounding")], "unchecked", "weak"),
        ([Observation(difference=WRONG, doubt="random")], "unchecked", "weak"),
        ([BLIND], "unchecked", "weak"),
        ([BLIND, Observation(origin="made up")], "pass", "alone"),
        ([Observation(doubt="path not taken")], "unchecked", "none"),
        ([AGREES, Observation(doubt="fell back")], "unchecked", "none"),
        ([AGREES, made_up("reachable")], "fail", "alone"),
        ([AGREES, made_up("unreachable")], "pass", "alone"),
        ([AGREES, made_up("unknown")], "unchecked", "weak"),
        ([AGREES, made_up("unknown", doubt="paired by chance")], "pass", "alone"),
    ],
)
def test_the_verdict_does_not_depend_on_the_order_of_the_checks(observations, status, evidence):
    for order in itertools.permutations(observations):
        verdict = decide(order)
        assert (verdict.status, verdict.evidence) == (status, evidence)


def test_a_pardon_is_named_and_its_comparison_counts():
    verdict = decide([Observation(difference=WRONG, retry=Retry("tie", RIGHT))])
    assert (verdict.pardon, verdict.difference) == ("tie", RIGHT)


def test_accepting_turns_only_a_failure_into_a_known_one():
    statuses = [decide([each], is_accepted=True).status for each in (DIFFERS, AGREES, BLIND)]
    assert statuses == ["known", "pass", "unchecked"]
    assert decide([Observation("load", WRONG)], is_accepted=True).evidence == "none"


def test_labels_count_together_over_observations_and_samples():
    few = Observation(doubt="few labels", labels=Counter({0.0: 2, 1.0: 2}))
    assert [decide([few] * count).status for count in (1, 3)] == ["unchecked", "pass"]
    assert decide([few], other_labels=Counter({0.0: 4, 1.0: 4})).status == "pass"


def test_of_several_samples_the_worst_verdict_counts():
    suspect = Observation(doubt="hidden", is_unmatched=True)
    by_chance = Observation(doubt="hidden", is_unmatched=True, origin="search")
    verdicts = [
        decide([DIFFERS]),
        decide([DIFFERS], is_accepted=True),
        *(decide([each]) for each in (suspect, AGREES, by_chance)),
    ]
    ranks = [rule.precedence(each, matches_elsewhere=True) for each in verdicts]
    assert all(higher > lower for higher, lower in itertools.pairwise(ranks))


def test_outputs_that_nothing_explains_are_let_go_only_on_extreme_inputs_where_no_op_fails():
    usual = {"has_failed_op": False, "does_run": True, "is_lossy": False}
    assert rule.pardon_for_outputs("search", **usual) == "accumulation"
    for key, value in usual.items():
        assert rule.pardon_for_outputs("search", **usual | {key: not value}) is None
    assert rule.pardon_for_outputs("sample", **usual) is None
