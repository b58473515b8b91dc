"""Run a whole file in one session: on the plain samples in the background, and then on those of the search."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from gate.judge.execute.runner import Run, Runner
from gate.judge.graph import subgraph
from gate.judge.graph.refs import Shape, shape_of, size_of
from gate.judge.inputs.sample import Sample
from gate.judge.observe import outputs
from gate.judge.observe.outputs import Outcome
from gate.judge.observe.stage import Stage
from gate.judge.search.samples import Found

# Of weights. A smaller file has run before another process has started, and a larger one needs the memory.
FEWEST_BYTES_APART, MOST_BYTES_APART = 1 << 24, 1 << 30
FEWEST_ELEMENTS_APART = 1 << 20  # of the inputs: a small network takes its time on large images


class Runs(NamedTuple):
    plain: list[Outcome]
    found: list[Found]
    searched: list[Outcome]  # for each of `found`


Finish = Callable[[list[Found]], Runs]


def is_worth_running_apart(stage: Stage, runner: Runner) -> bool:
    """In a second process, so that the first is free to judge the ops."""
    if not runner.backend.generic or runner.stand_in:  # whether a node gets a stand-in depends on this run
        return False
    weights = subgraph.weight_bytes(stage.graph, stage.graph.weights)
    is_slow = weights >= FEWEST_BYTES_APART or _input_elements(stage) >= FEWEST_ELEMENTS_APART
    return is_slow and weights <= MOST_BYTES_APART


def _input_elements(stage: Stage) -> int:
    return sum(size_of(ref) for sample in stage.answers.samples for ref in sample.feed.values())


@contextlib.contextmanager
def started(stage: Stage, runner: Runner, *, apart: bool = False) -> Iterator[Finish]:
    """Unless it runs `apart`, nothing else may use the runner until it has finished."""
    with runner.session(stage.graph.path, optimize=True, apart=apart) as run, ThreadPoolExecutor(1) as pool:
        plain = pool.submit(outputs.run_samples, stage, run, stage.answers.samples)
        yield functools.partial(_finish, stage, runner, run, plain)


def run(stage: Stage, runner: Runner, found: list[Found]) -> Runs:
    with started(stage, runner) as finish:
        return finish(found)


def _finish(stage: Stage, runner: Runner, run: Run, running: Future[list[Outcome]], found: list[Found]) -> Runs:
    """A runtime that compiles for each size gets no other sizes."""
    plain = running.result()
    if not runner.backend.generic:
        compiled = [_shapes(sample) for sample in stage.answers.samples]
        found = [each for each in found if _shapes(each.sample) in compiled]
    if plain[0].does_not_load:
        return Runs(plain, found, [Outcome(each.sample, failure=plain[0].failure) for each in found])
    return Runs(plain, found, [outputs.run_sample(stage, run, each.sample) for each in found])


def _shapes(sample: Sample) -> list[Shape | None]:
    return [shape_of(ref) for ref in sample.feed.values()]
