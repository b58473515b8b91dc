"""Look for the changes that make a failing model pass, and prove them.

Each candidate is first run as a twin: the export takes the new code, and the eager model the old. A pass shows that
the file computes what the model did before the change, on the whole domain. The plain change must then pass too,
so the changed model computes the same.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from gate.fix import change
from gate.fix.candidates import Candidates
from gate.fix.change import Change, Edit, Place
from gate.fix.trials import ADDED, Trials, Unfit
from gate.model.plan import Model
from gate.model.result import File, ModelResult, Op, Port, results_of

Results = Sequence[ModelResult]  # of one model; a command has one for each file
Failure = tuple[str, str, Place]  # a result's name, a source op, and its line


@dataclass
class Search:
    trials: Trials
    candidates: Candidates
    before: Sequence[ModelResult]  # of every model, in the repository as it is
    passing: list[str]  # the models that must go on passing
    most_tries: int  # for one model
    tell: Callable[[str], None]
    changes: list[Change] = field(default_factory=list)
    after: Sequence[ModelResult] = ()  # of the passing models, with those changes
    tried: set[frozenset[Edit]] = field(default_factory=set)  # for the last model

    def mend(self, model: Model) -> bool:
        """Add to the changes until that model passes too, if that can be done."""
        self.tried = set()
        results: Results | None = results_of(model.name, self.before)
        if self.changes:
            results = self._run(model, self.changes)
        found = self._extend(model, self.changes, results, frozenset()) if results else None
        if found is None:
            return False
        self.changes = found
        self.passing.append(model.name)
        return True

    def _extend(
        self, model: Model, changes: list[Change], results: Results, guilty: frozenset[Place]
    ) -> list[Change] | None:
        """Depth first, as a change that mends one op may stand in the way of the next. `guilty` are mended lines."""
        if all(result.status == "pass" for result in results):
            return changes if _verifies(results, guilty) and self._is_proved(model, changes, results) else None
        failed = [(result, op) for result in results for op in result.ops if op.status == "fail"]
        if not failed:
            return None
        result, op = failed[0]
        mended = _failure(result, op)
        for candidate, after in self._improvements(model, changes, results, result, op):
            lines = guilty | candidate.lines | {mended[2]}
            if (found := self._extend(model, [*changes, candidate], after, lines)) is not None:
                return found
        return None

    def _improvements(
        self, model: Model, changes: list[Change], results: Results, result: ModelResult, op: Op
    ) -> Iterator[tuple[Change, Results]]:
        """The candidates that mend the op, each with its results. Those that bring new failures to light come last."""
        doubtful = []
        for candidate in self.candidates.for_op(model, result, op):
            edits = frozenset(edit for each in (*changes, candidate) for edit in each.edits)
            if len(self.tried) >= self.most_tries or edits in self.tried or not candidate.fits_beside(changes):
                continue
            self.tried.add(edits)
            self.tell(f"{model.name}: trying to {candidate.title}")
            after = self._run(model, [*changes, candidate])
            if not (after and _is_progress(results, after, _failure(result, op), candidate)):
                continue
            if _failures(after) <= _failures(results):
                yield candidate, after
            else:
                doubtful.append((candidate, after))
        yield from doubtful

    def _run(self, model: Model, changes: Sequence[Change]) -> Results | None:
        try:
            return self.trials.run(changes, [model.name], as_twin=True)
        except Unfit:
            return None

    def _is_proved(self, model: Model, changes: list[Change], as_twin: Results) -> bool:
        """The other models may run the same code, or share the key."""
        texts = self.trials.files.texts
        results = list(as_twin)
        if self.passing:
            results += self.trials.run(changes, self.passing, as_twin=True)
        if change.applied(changes, texts) != change.applied(changes, texts, as_twin=True):
            self.tell(f"{model.name}: the file now computes what the model did. Checking the changed model")
            results += self.trials.run(changes, [*self.passing, model.name], as_twin=False)
        files = {result.name: result.file for result in self.before}
        keeps_interfaces = all(_keeps_interface(files.get(result.name), result.file) for result in results)
        is_proved = keeps_interfaces and all(result.status == "pass" for result in results)
        if is_proved:
            self.after = list({result.name: result for result in results}.values())
        return is_proved


def _failure(result: ModelResult, op: Op) -> Failure:
    for source in op.sources[:1]:
        return result.name, source.op, (source.file or "", source.line or ADDED)
    return result.name, "", ("", ADDED)


def _failures(results: Results) -> set[Failure]:
    return {_failure(result, op) for result in results for op in result.ops if op.status == "fail"}


def _is_progress(before: Results, after: Results, mended: Failure, candidate: Change) -> bool:
    """One failure may hide others, but a new one in what was just written is the candidate's own."""
    left = _failures(after)
    if mended in left or any(result.status == "error" for result in after):
        return False
    new = [place for _, _, place in left - _failures(before)]
    return not any(place in (*candidate.lines, mended[2]) or place[1] == ADDED for place in new)


def _verifies(results: Results, guilty: frozenset[Place]) -> bool:
    """Whether the guilty lines were shown right. A frozen branch passes too, where no sample takes its other side."""
    unchecked = [op for result in results for op in result.ops if op.status == "unchecked"]
    return not any((source.file, source.line) in guilty for op in unchecked for source in op.sources)


def _keeps_interface(before: File | None, now: File | None) -> bool:
    """Whether the new file takes what the old one did. An output's shape and type may have been the fault."""
    if before is None or now is None:
        return True
    inputs = {port.name: port for port in now.inputs}
    inputs |= {old: inputs[new] for old, new in renamed(before.inputs, now.inputs).items()}
    for old in (port for port in before.inputs if not port.has_default):
        new = inputs.get(old.name)
        if new is None or new.type != old.type:
            return False
        axes = zip(old.shape or (), new.shape or (), strict=False)
        if any(isinstance(size, int) and size != old_size for old_size, size in axes):
            return False
    return len(before.outputs) == len(now.outputs)


def renamed(before: Sequence[Port], now: Sequence[Port]) -> dict[str, str]:
    """An exporter that is given no names makes them up, and any change of the model may change them."""
    pairs = zip(before, now, strict=True) if len(before) == len(now) else ()
    return {old.name: new.name for old, new in pairs if old.name != new.name}
