"""Inputs that go nowhere: in the file, which may be a fault, or in the original, which is worth a note."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from gate.judge.execute.original import Rejected
from gate.judge.execute.runner import Run
from gate.judge.execute.trace import Trace
from gate.judge.graph import binding
from gate.judge.inputs import variations
from gate.judge.inputs.sample import Sample
from gate.judge.numerics.compare import compare
from gate.judge.numerics.tolerance import Rules
from gate.judge.observe.answers import Answers
from gate.judge.observe.stage import Stage
from gate.model.plan import Input, Tolerance
from gate.worker import values
from gate.worker.protocol import Ref

SAMPLES_VARIED = 3


def lacking(stage: Stage, inputs: Mapping[str, Input]) -> Iterator[str]:
    """A message for each input that changes the original's result, and that the file lacks or never reads."""
    answers, graph = stage.answers, stage.graph
    first = answers.samples[0]
    in_file = {theirs: ours for ours, theirs in binding.input_names(graph, first.feed).items()}
    read = {*graph.consumers, *graph.outputs}
    for name in first.feed:
        if in_file.get(name) in read:
            continue
        changed = _output_changed_by(name, answers, inputs.get(name), graph.store)
        if changed is None:
            continue
        problem = "never reads the input" if name in in_file else "lacks the input"
        message = f"{stage.label} {problem} '{name}', which changes the original's {changed}."
        yield f"{message} {_next_step(stage, name)}"


def unread(answers: Answers, inputs: Mapping[str, Input], store: values.Store) -> Iterator[str]:
    """The inputs whose values the original does not use, on any sample."""
    trace = answers.trace(answers.first_for_ops)
    for name, tensor in trace.inputs.items():
        is_read = tensor in trace.consumers or tensor in trace.outputs
        if not is_read and _output_changed_by(name, answers, inputs.get(name), store) is None:
            yield name


def never_read(name: str, framework: str) -> str:
    text = f"the original never reads the input '{name}', so its values show nothing"
    if framework == "torch":
        text += ". If its name is not one of forward's parameters, it is lost in **kwargs"
    return text


def _output_changed_by(name: str, answers: Answers, spec: Input | None, store: values.Store) -> str | None:
    with answers.original.running() as run:
        for sample in answers.samples[:SAMPLES_VARIED]:
            with contextlib.suppress(Rejected):
                unsteady = _differing(answers, sample, run(sample.feed))  # random, whatever the input
                for outputs in _varied_runs(run, sample, name, spec, store):
                    if changed := [each for each in _differing(answers, sample, outputs) if each not in unsteady]:
                        return changed[0]
    return None


def _varied_runs(run: Run, sample: Sample, name: str, spec: Input | None, store: values.Store) -> Iterator[list[Ref]]:
    for varied in variations.of(values.load(sample.feed[name]), spec):
        try:
            outputs = run({**sample.feed, name: store.save(varied)})
        except Rejected:  # it is no input that the original takes
            continue
        yield outputs


def _differing(answers: Answers, sample: Sample, outputs: Sequence[Ref]) -> list[str]:
    if len(outputs) != len(sample.outputs):
        return ["number of outputs"]
    rules = Rules(Tolerance(), None, answers.lenient)
    found = []
    for name, got, want in zip(answers.names, outputs, sample.outputs, strict=True):
        if name and not compare(values.load(got), values.load(want), rules.for_output(None, [want])).ok:
            found.append(name)
    return found


def _next_step(stage: Stage, name: str) -> str:
    if stage.step:
        return "Change the step so that it keeps that input."
    answers = stage.answers
    advice = "Export with it as an input, and let no Python condition or number depend on its values."
    return _first_use(answers.trace(answers.first_for_ops), name) + advice


def _first_use(trace: Trace, name: str) -> str:
    """A sentence, or nothing where no line of the repository is known to read it."""
    users = trace.consumers.get(trace.inputs.get(name, -1), [])
    sources = [trace.ops[op].source for op in users]
    sources = sources or [read.source for read in trace.reads if name in (read.source.code or "")]
    for source in sources:
        if source.file:
            return f"It is read at {source.file}:{source.line}. "
    return ""
