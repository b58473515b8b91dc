"""The one rule. Nothing outside this module sets or edits the status of an op.

An op fails when an input of the domain makes it differ by more than both its tolerance and its measured rounding.
It passes when it agreed on values that would have shown a fault. Otherwise it is unchecked.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gate.judge.decide import thresholds
from gate.judge.decide.difference import Difference
from gate.judge.decide.observation import Doubt, Observation, Origin, Pardon, Tally
from gate.model.result import Evidence, OpStatus

NEVER_RAN: frozenset[Doubt] = frozenset(
    ["no input", "blocked", "path not taken", "inside a whole", "too new", "added", "fell back", "only in file"]
)
RAN_ELSEWHERE: frozenset[Doubt] = frozenset(["fell back", "only in file"])


@dataclass(frozen=True)
class Verdict:
    status: OpStatus
    evidence: Evidence
    basis: Observation  # the one that it rests on
    doubt: Doubt | None = None  # why it is unchecked
    is_overriding: bool = False  # it stays unchecked, whatever other samples show

    @property
    def is_failure(self) -> bool:
        return self.status in ("fail", "known")

    @property
    def pardon(self) -> Pardon | None:
        return self.basis.retry.pardon if self.basis.retry and self.basis.is_pardoned else None

    @property
    def difference(self) -> Difference:
        """The comparison that counts."""
        return self.basis.retry.difference if self.basis.retry and self.basis.is_pardoned else self.basis.difference


def decide(
    observations: Sequence[Observation],
    *,
    is_merged: bool = False,
    is_accepted: bool = False,
    other_labels: Tally | None = None,
) -> Verdict:
    """The verdict on one op, from at least one observation.

    `is_merged` is for an op that stands for several of the original's, and `is_accepted` for a known failure.
    `other_labels` are those that the same nodes have matched on other samples.
    """
    shown: Evidence = "merged" if is_merged else "alone"
    for each in observations:
        if not _is_fault(each):
            continue
        if not is_accepted:
            return Verdict("fail", shown, each)
        has_no_result = each.about in ("load", "run", "export")
        return Verdict("known", "none" if has_no_result else shown, each)
    for each in observations:
        if _is_overriding(each):
            return _unchecked(each, is_overriding=True)
    agreeing = [each for each in observations if not each.differs]
    for each in agreeing:
        if not each.doubt:
            return Verdict("pass", shown, each)
    labelled = [each for each in agreeing if each.doubt == "few labels"]
    if labelled and is_beyond_chance(matched_labels(labelled) + (other_labels or Counter())):
        return Verdict("pass", shown, labelled[0])
    telling = [each for each in observations if _is_lead(each) or each.doubt == "draws alike"]
    is_unexplained = any(each.differs and each.doubt == "random" and each.origin == "sample" for each in observations)
    return _unchecked((telling or observations)[0], is_overriding=is_unexplained)


def _is_fault(observation: Observation) -> bool:
    return observation.differs and observation.reach == "reachable" and not observation.doubt


def _is_lead(observation: Observation) -> bool:
    return observation.differs and observation.reach == "unknown"


def _is_overriding(observation: Observation) -> bool:
    """Whether agreement on other values cannot outweigh it."""
    return observation.doubt in RAN_ELSEWHERE or (_is_lead(observation) and not observation.doubt)


def _unchecked(basis: Observation, *, is_overriding: bool = False) -> Verdict:
    doubt = basis.doubt or "unconfirmed"
    return Verdict("unchecked", "none" if doubt in NEVER_RAN else "weak", basis, doubt, is_overriding)


def matched_labels(observations: Sequence[Observation]) -> Tally:
    return sum((each.labels for each in observations if not each.differs), Counter())


def is_beyond_chance(matched: Tally) -> bool:
    """Whether a wrong op would hardly give these labels. A large number, such as a count, is unlikely by its size."""
    total = matched.total()
    if len(matched) == 1 and total > 1:
        return False
    bits = sum(count * math.log2(total / count) for count in matched.values())
    bits += sum(math.log2(1 + abs(number)) for number in matched if isinstance(number, float))
    return bits >= thresholds.ENOUGH_BITS


def precedence(verdict: Verdict, *, matches_elsewhere: bool) -> tuple[object, ...]:
    """Of the verdicts that a node gets on several samples, the one with the highest precedence counts.

    A node that matches the original on one sample, and matches nothing where it is hidden, may be wrong there.
    The search's samples cast no such doubt, as zeros and the like pair by chance.
    """
    is_suspect = verdict.basis.is_unmatched and verdict.basis.origin != "search" and matches_elsewhere
    is_overriding = verdict.status == "unchecked" and (verdict.is_overriding or is_suspect)
    order = (verdict.status == "fail", verdict.status == "known", is_overriding, verdict.status == "pass")
    is_telling = _is_lead(verdict.basis) or verdict.doubt == "draws alike"
    return *order, verdict.evidence == "alone", is_telling, verdict.evidence != "none", verdict.difference.severity


def pardon_for_outputs(origin: Origin, *, has_failed_op: bool, does_run: bool, is_lossy: bool) -> Pardon | None:
    """For outputs that differ by more than any measurement explains.

    On the model's own samples that fails the file. On the search's extremes only an op can: where each is right,
    alone and fused, the outputs differ by what the model makes of errors that are within the tolerance.
    A lossy file is searched with plain values alone, and its budget is for errors that add up.
    """
    if origin == "search" and does_run and not has_failed_op and not is_lossy:
        return "accumulation"
    return None


def needs_a_metric(loss: float) -> bool:
    """Whether a lossy output, within its budget, has lost so much that only the task can say if it will do."""
    return loss > thresholds.UNSTATED_LOSS
