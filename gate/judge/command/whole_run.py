"""A file that has nodes around an export cannot be compared as a whole, but it must run."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gate.judge.command import example
from gate.judge.execute.runner import Run, RunFailure, Runner
from gate.judge.graph import binding
from gate.judge.graph.containment import Core
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import Shape, is_float, shape_of
from gate.judge.inputs import generated, kinds, stored
from gate.judge.pipeline import given
from gate.judge.pipeline.pipeline import Pipeline
from gate.judge.stop import Stop
from gate.model.plan import Input, is_callable
from gate.model.result import Finding
from gate.worker.protocol import Feed, Ref

MOST_TRIES = 40
FEW_ELEMENTS = 4  # such an input is a setting or a size, for which 1 is safest
SAY_WHAT_IT_TAKES = "If it needs other input, give 'samples' or 'inputs' under 'files'"


@dataclass(frozen=True)
class WholeRun:
    pipeline: Pipeline
    graph: Graph
    label: str
    step: str | None

    def require(self, core: Core, sample: Feed, runner: Runner) -> Feed | None:
        """Run it through that core, whose earlier file takes `sample`. Returns the input that it runs on."""
        first: tuple[Feed, RunFailure] | None = None
        lead_in = core.lead_in_as_file()
        with runner.session(self.graph.path, optimize=True) as run:
            for feed in itertools.islice(self._feeds(core, sample), MOST_TRIES):
                failure = self._failure(run, feed)
                if failure is None and lead_in:
                    failure = self._misfit(core, lead_in, feed)
                if failure is None:
                    return self._with_another_batch(run, feed, core, runner)
                first = first or (feed, failure)
                if failure.phase == "load":
                    break
        if first is None:
            raise Stop("run", f"{self.label} does not declare the shapes of its inputs. Give 'samples'", "error")
        self._report(*first, runner)
        return None

    def _misfit(self, core: Core, lead_in: str, feed: Feed) -> RunFailure | None:
        """Convolutions run on many shapes, so running does not show that the export gets the one that it is for."""
        try:
            with self.pipeline.reference.session(lead_in, optimize=False) as run:
                made = run(binding.feed_for(self.graph, feed, convert=True))
        except RunFailure as failure:
            return failure
        for name, ref in zip(core.entries, made, strict=True):
            tensor, shape = core.earlier.inputs[name].tensor_type, shape_of(ref)
            wanted = [dim.dim_value or dim.dim_param or "any" for dim in tensor.shape.dim]
            if shape is None or not tensor.HasField("shape"):
                continue
            pairs = zip(shape, wanted, strict=False)
            if len(shape) != len(wanted) or any(size != fixed for size, fixed in pairs if isinstance(fixed, int)):
                return RunFailure("run", f"the added nodes give the export {name} {list(shape)}, and it takes {wanted}")
        return None

    def _with_another_batch(self, run: Run, feed: Feed, core: Core, runner: Runner) -> Feed | None:
        """Its first axis may be dynamic where the export's is not."""
        declared = generated.declared_by(self.graph) or {}
        fixed = [each.tensor_type.shape.dim for each in core.earlier.inputs.values()]
        fixed_batches = {(len(dims), dims[0].dim_value) for dims in fixed if dims and dims[0].dim_value > 0}
        wider = dict(feed)
        for name, spec in declared.items():
            shape = shape_of(feed[name]) or ()
            if shape and isinstance(spec.shape[0], str) and (len(shape), shape[0]) in fixed_batches:
                wider[name] = self._made_up(spec, (shape[0] + 2, *shape[1:]))
        if wider != feed and (failure := self._failure(run, wider)):
            self._report(wider, failure, runner)
            return None
        return feed

    def _failure(self, run: Run, feed: Feed) -> RunFailure | None:
        try:
            run(binding.feed_for(self.graph, feed, convert=True))
        except RunFailure as failure:
            return failure
        return None

    def _report(self, feed: Feed, failure: RunFailure, runner: Runner) -> None:
        runtime = runner.runtime.id
        message = f"{self.label} does not load in {runtime}: {failure}"
        if failure.phase == "run":
            shapes = ", ".join(f"{name} {list(shape_of(ref) or ())}" for name, ref in feed.items())
            message = f"{self.label} does not run in {runtime} on {shapes}: {failure}\n{SAY_WHAT_IT_TAKES}"
        self.pipeline.results.findings.append(Finding(failure.phase, message, runtime, self.step))

    def _feeds(self, core: Core, sample: Feed) -> Iterator[Feed]:
        """The likeliest first: it is not known which sizes the added nodes are for."""
        yield from self._samples()
        declared = generated.declared_by(self.graph)
        if declared is None:
            return
        known = {own: sample[name] for name, own in core.entries.items() if own in declared and name in sample}
        with contextlib.suppress(Stop):  # the config may describe the export's input of that name
            declared = example.with_config(declared, self.pipeline.model.inputs, {})
        shapes = [shape_of(ref) or () for ref in sample.values()]
        choices: list[dict[str, Input]] = [{}]
        if core.view.choice:
            name, branch = core.view.choice
            is_direct = any(node.op_type == "If" and node.input[0] == name for node in self.graph.nodes)
            settings = [branch] if is_direct else [branch, not branch]
            choices = [{name: replace(declared[name], value=int(setting))} for setting in settings]
        for sizes, choice in itertools.product(_sizes(declared, known, shapes, self.pipeline.model.dims), choices):
            specs = (declared | choice).items()
            yield {name: known.get(name) or self._made_up(spec, _shape(spec, sizes)) for name, spec in specs}

    def _samples(self) -> Iterator[Feed]:
        """Those in files that fit it. Others are for the export."""
        pipeline = self.pipeline
        pattern, names = pipeline.model.samples, list(self.graph.inputs)
        if (
            not pattern
            or is_callable(pattern)
            or any(map(stored.needs_a_library, stored.listed(pattern, pipeline.job.folder)))
        ):
            return
        with contextlib.suppress(Stop):
            for _, feed in given.read(pipeline.job, None, pipeline.store, names, lambda _: None, self.graph)[:1]:
                if feed.keys() == set(names):
                    pipeline.private = [*pipeline.private, feed]
                    yield feed

    def _made_up(self, spec: Input, shape: Shape) -> Ref:
        if spec.value is None and not (spec.range or spec.values) and spec.dtype != "string":
            if spec.dtype == "uint8":
                spec = replace(spec, range=(0, 255))
            elif is_float(spec.dtype) and np.prod(shape) > FEW_ELEMENTS:
                spec = replace(spec, range=(0, 1))
            else:
                spec = replace(spec, value=1)
        array = generated.draw(spec, shape, np.random.default_rng(self.pipeline.model.seed), 0)
        return self.pipeline.store.save(kinds.as_type(array, spec.dtype))


def _shape(spec: Input, sizes: Mapping[str, int]) -> Shape:
    return tuple(sizes[axis] if isinstance(axis, str) else axis for axis in spec.shape)


def _sizes(
    declared: Mapping[str, Input], known: Feed, shapes: Sequence[Shape], dims: Mapping[str, Sequence[int]]
) -> Iterator[dict[str, int]]:
    """For the dynamic axes. `shapes` are those that the export takes, which an added node may transpose or stack."""
    settled = {axis: sizes[0] for axis, sizes in dims.items()}
    for name, ref in known.items():
        pairs = zip(declared[name].shape, shape_of(ref) or (), strict=False)
        settled |= {axis: size for axis, size in pairs if isinstance(axis, str)}
    axes = [axis for spec in declared.values() for axis in spec.shape if isinstance(axis, str)]
    others = dict.fromkeys([1, *(size for shape in shapes for size in reversed(shape))])
    guesses = [guess for name, spec in declared.items() if name not in known for guess in _arranged(spec, shapes)]
    seen = []
    for other in others:
        for guess in (*guesses, {}):
            sizes = dict.fromkeys(axes, other) | guess | settled
            if sizes not in seen:
                seen.append(sizes)
                yield sizes


def _arranged(spec: Input, shapes: Sequence[Shape]) -> Iterator[dict[str, int]]:
    """The sizes at which it has those of one of these shapes, in any order, and with or without the first."""
    for shape in shapes:
        kept = shape[len(shape) - len(spec.shape) :] if len(shape) - len(spec.shape) in (0, 1) else ()
        for order in dict.fromkeys(itertools.permutations(kept)) if 0 < len(kept) <= 5 else ():
            pairs = list(zip(spec.shape, order, strict=True))
            if all(axis == size for axis, size in pairs if isinstance(axis, int)):
                yield {axis: size for axis, size in pairs if isinstance(axis, str)}
