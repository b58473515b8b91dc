"""What a trial of the app comes to, in figures and in words."""

from collections import Counter
from collections.abc import Sequence

from gate.judge.app.trial import Case
from gate.model.plan import App
from gate.process import stacks

IN_OTHER_WAYS = "the app's two functions call the model in different ways, so only their results were compared"
ADD_THE_PARAMETER = "Give it a parameter `model`, which gets the file's path, or name the file under 'exported'"
USE_THE_PARAMETER = "Open the path that it is given as `model`"


def typical(cases: Sequence[Case]) -> Case:
    """Of those that start to differ where most do, the earliest call, with a plain cause if there is one."""
    where, _ = Counter(case.place.where for case in cases).most_common(1)[0]

    def rank(case: Case) -> tuple[int, bool]:
        return case.place.call or 0, not (case.place.cause and case.place.cause.is_a_mistake)

    return min((case for case in cases if case.place.where == where), key=rank)


def difference(app: App, case: Case, *, is_file_right: bool) -> str:
    """Where it starts, and the next step. It continues a sentence on how many results differ."""
    place = case.place
    call = f" in call {place.call}" if len(place.pins) > 1 and place.call else ""
    cause = f"the app's '{place.name}' {place.cause.text}" if place.cause else None
    if place.where == "input":
        text = f", already at the model's input{call}"
        if cause or not case.error:
            text += f": {cause or 'the inputs that the original has agree, so it is one that only the file takes'}"
        text += f". Look at what {app.shipped} feeds the session"
    elif place.where == "model":
        text = f", at the model's output '{place.name}'{call}, on the same input"
        if is_file_right:
            text += f". The file agrees with its source, so {app.original} runs another model, other weights or mode"
    elif place.where == "output":
        text = f", only after the model, whose inputs and outputs agree. Look at what {app.shipped} does with those"
    else:
        text = f". {IN_OTHER_WAYS.capitalize()}"
        if place.cause and place.cause.is_a_mistake:
            text += f". Unless the file is made for that, the cause is that {cause}"
    text += f" (as in case {case.number})"
    if case.error:
        text += f"\nIt raises {case.error['message']}{stacks.trail(case.error['frames'])}"
    return text
