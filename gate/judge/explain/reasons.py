"""A verdict's reason, in words."""

from gate.judge.decide.observation import Doubt, Pardon
from gate.judge.observe.op import FileOp

MORE_TO_SHOW = "Give 'samples', or a 'range' or 'dims', on which it has more to show"
# In each, {detail} is the observation's.
DOUBTS: dict[Doubt, str] = {
    "empty": f"its result is empty. {MORE_TO_SHOW}",
    "constant": f"its result is constant. {MORE_TO_SHOW}",
    "zero": f"its result is zero. {MORE_TO_SHOW}",
    "not finite": f"its result is all NaN or infinite. {MORE_TO_SHOW}",
    "all rounding": f"its result is little but rounding. {MORE_TO_SHOW}",
    "zero input": f"an input of it is all zeros, or empty. {MORE_TO_SHOW}",
    "saturated": f"its result is saturated. {MORE_TO_SHOW}",
    "bound not reached": f"no value reaches its bound. {MORE_TO_SHOW}",
    "few labels": f"its few labels or truth values may match by chance. {MORE_TO_SHOW}",
    "hidden": "{detail} hides its values, which match none of the original's. Make them an output to have them judged",
    "cut short": "the search for a fault inside it was cut short",
    "paired by chance": f"its values are too plain to pair, and on made-up ones it differs. {MORE_TO_SHOW}",
    "unconfirmed": "it differs from the original on made-up values, which an input may or may not give it",
    "random": "it is random, or reads a draw that cannot be paired with the original's",
    "draws alike": "it is random, and {detail} draws have the original's distribution. A small fault would not show",
    "overflow on entry": "its input does not fit float16",
    "unpaired": "nothing in the original compares with its result",
    "other shape": "it was exported for the shape that a missing op would have changed",
    "beside a failure": "it cannot be told apart from a failed op",
    "one way": "it went the same way on every sample. Give 'samples', or a 'value' or 'dims', that take the other",
    "no input": "it reads a tensor that no node makes",
    "blocked": "a node before it cannot run",
    "path not taken": "no sample takes this path. Give 'samples', or a 'value' or 'dims', that do",
    "inside a whole": "it is in a body that was run as a whole, so it is not known whether it ran",
    "added": "it was added after the export. Give a 'source' that computes it too, to have it compared",
    "too new": "the runtime is too old for the file",
    "fell back": "it fell back to {detail}, where it is right. Use ops and types that {asked} has kernels for",
    "only in file": "{runtime} loads it only within the whole file, so only the outputs speak for it",
}
OF_OPS: dict[Pardon, str] = {
    "rounding": "differs by no more than rounding moves its result",
    "flip": "differs only where the last bits of an input decide",
    "tie": "differs only among tied scores, or in an order that is undefined",
    "outliers": "is past the usual budget, but no more than rounding its input to 8 bits explains",
}
OF_OUTPUTS: dict[Pardon, str] = {
    "rounding": "the outputs differ by no more than rounding moves the original's own",
    "tie": "the outputs differ only in the choice among tied scores, or in an order that is undefined",
    "random": "the model draws random numbers; given the original's, its outputs are right",
    "flip": "rounding tips a few values over a threshold; given the original's, the outputs are right",
    "known": "the outputs are right only with the original's values in place of the known failures",
    "approximation": "the outputs differ only as the runtime computes Sigmoid and its kin to an absolute accuracy",
}


def of(each: FileOp) -> str | None:
    verdict, runner = each.verdict, each.aligned.runner
    if verdict.is_failure:
        return _of_failure(each)
    if verdict.doubt == "unconfirmed":
        return f"{DOUBTS[verdict.doubt]}: {verdict.difference.reason}"
    if verdict.doubt:
        return DOUBTS[verdict.doubt].format(
            detail=verdict.basis.detail, asked=runner.backend.used.provider, runtime=runner.runtime.id
        )
    return f"it {OF_OPS[verdict.pardon]}" if verdict.pardon else None


def _of_failure(each: FileOp) -> str:
    reason = f"{each.op.diagnosis.preface}{each.verdict.difference.reason}"
    if each.verdict.basis.origin == "made up" and each.op.fault == "values":
        reason = f"on values that no sample gave it, but that an input can, {reason}"
    acceptance = each.op.acceptance
    if acceptance is None:
        return reason
    if acceptance.gap:
        return f"{reason}; the known failure '{acceptance.entries[0].op}' {acceptance.gap}"
    return f"{reason} (known: {acceptance.entries[0].reason})"
