"""Find the first difference between the original's calls of its model and the app's calls of its session."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gate.judge.app import causes
from gate.judge.app.agreement import Agreement, paired
from gate.judge.graph.refs import size_of
from gate.model.result import Where
from gate.worker import values
from gate.worker.protocol import Feed, ModelCall

RunFile = Callable[[Feed], Feed]  # the outputs by name; none where the file does not run on that


@dataclass(frozen=True)
class Place:
    """Where one case starts to differ. With `output`, every call that both sides make agrees."""

    where: Where | None  # None where the two sides call the model in different ways
    call: int | None = None
    name: str | None = None  # of the input or output that differs
    cause: causes.Cause | None = None
    pins: tuple[Feed, ...] = ()  # the original's outputs of each call, under the session's names


@dataclass(frozen=True)
class Locator:
    run_file: RunFile
    within_loss: Agreement  # for what the file computes
    exactly: Agreement

    def place(self, theirs: Sequence[ModelCall], ours: Sequence[ModelCall]) -> Place:
        """The original may call other models too, such as transforms. The one that explains most is taken."""
        by_model: dict[int, list[ModelCall]] = {}
        for call in theirs:
            by_model.setdefault(call["model"], []).append(call)
        places = [self._in_calls(calls, ours) for calls in by_model.values() if ours]
        return max(places, key=_progress, default=Place(None))

    def _in_calls(self, theirs: Sequence[ModelCall], ours: Sequence[ModelCall]) -> Place:
        has_same_count = len(theirs) == len(ours)
        names: dict[str, str] = {}
        found = Place("output")
        for number, (their_call, our_call) in enumerate(zip(theirs, ours, strict=False), 1):
            outputs = paired(our_call["outputs"], their_call["outputs"], self.within_loss, of_any_size=False)
            names |= outputs
            if place := self._in_call(their_call, our_call, outputs, number, has_same_count):
                found = place
                break
        pins = tuple({name: call["outputs"].get(their) for name, their in names.items()} for call in theirs)
        return Place(found.where, found.call, found.name, found.cause, pins)

    def _in_call(
        self, theirs: ModelCall, ours: ModelCall, outputs: dict[str, str], number: int, has_same_count: bool
    ) -> Place | None:
        """None where the call agrees."""
        inputs = paired(ours["inputs"], theirs["inputs"], self.exactly, of_any_size=True)
        is_resized = any(
            size_of(ours["inputs"][one]) != size_of(theirs["inputs"][other]) for one, other in inputs.items()
        )
        # One side keeps a cache and the other does not, or one takes a batch and the other its items.
        if is_resized and ours["outputs"] and (number > 1 or not has_same_count):
            return Place(None, number)
        if outputs and not _differing(ours["outputs"], theirs["outputs"], outputs, self.exactly):
            return None
        if differing := _differing(ours["inputs"], theirs["inputs"], inputs, self.exactly):
            return self._at_input(theirs, ours, inputs, differing, number)
        if not ours["outputs"]:  # the session has refused them
            return Place("input", number)
        if not (inputs and outputs):
            return Place(None, number)
        differing = _differing(ours["outputs"], theirs["outputs"], outputs, self.within_loss)
        if not differing:
            return None
        is_all_compared = all(name in inputs or not size_of(ref) for name, ref in ours["inputs"].items())
        if number > 1 and not is_all_compared:  # the model has agreed before, so it is the state that the app keeps
            return Place("input", number)
        return Place("model", number, differing[0])

    def _at_input(
        self, theirs: ModelCall, ours: ModelCall, inputs: dict[str, str], differing: list[str], number: int
    ) -> Place:
        """The file may be meant to take other inputs, as where it normalizes them itself. Running it tells."""
        found = {}
        for name in differing:
            found[name] = causes.of(values.load(ours["inputs"][name]), values.load(theirs["inputs"][inputs[name]]))
        name = max(found, key=lambda each: found[each].is_a_mistake)
        again = self.run_file(ours["inputs"] | {one: theirs["inputs"][inputs[one]] for one in differing})
        outputs = paired(again, theirs["outputs"], self.within_loss, of_any_size=False)
        is_the_same_model = outputs and not _differing(again, theirs["outputs"], outputs, self.within_loss)
        return Place("input" if is_the_same_model else None, number, name, found[name])


def _differing(ours: Feed, theirs: Feed, pairs: dict[str, str], agrees: Agreement) -> list[str]:
    return [one for one, other in pairs.items() if not agrees(ours[one], theirs[other])]


def _progress(place: Place) -> tuple[bool, int, bool, bool]:
    is_plain = bool(place.cause and place.cause.is_a_mistake)
    return place.where == "output", place.call or 0, place.where is not None, place.where == "input" or is_plain
