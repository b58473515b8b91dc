"""Pair outputs by their values, where their order says nothing.

A model may return less while it is exported than otherwise. No exporter drops an output by itself.
"""

import contextlib
import math
from dataclasses import replace

import numpy as np

from gate.judge.execute.runner import RunFailure
from gate.judge.graph.refs import shape_of
from gate.judge.pipeline.pipeline import Pipeline
from gate.judge.pipeline.stages import Task
from gate.worker import values
from gate.worker.protocol import Ref


def paired(pipeline: Pipeline, task: Task, *, has_own_order: bool) -> Task:
    """The task without the outputs that the file lacks. Each that it has stands for the nearest of the original's."""
    stage = task.stage
    answers, in_file = stage.answers, stage.graph.outputs
    is_open = len(in_file) < len(answers.names) or (has_own_order and len(in_file) == len(answers.names))
    if pipeline.model.outputs or not (in_file and is_open):
        return task
    sample = answers.first_for_ops
    got: list[Ref] = [None] * len(in_file)
    # Where it does not run, the stage will say so.
    with contextlib.suppress(RunFailure), pipeline.reference.session(stage.graph.path, optimize=False) as run:
        got = run(stage.feed(sample))
    names: list[str | None] = [None] * len(answers.names)
    for name, ref in zip(in_file, got, strict=True):
        free = [position for position, taken in enumerate(names) if taken is None]
        alike = [position for position in free if any(name in own[position : position + 1] for own in stage.own_names)]
        names[min(alike or free, key=lambda position: _distance(ref, sample.outputs[position]))] = name
    if dropped := [own or "" for own, name in zip(answers.names, names, strict=True) if name is None]:
        pipeline.note(f"outside an export the model also returns {', '.join(dropped)}, which the file does not have")
    return replace(task, stage=replace(stage, answers=replace(answers, names=names), own_names=(names,)))


def _distance(got: Ref, want: Ref) -> float:
    ours, theirs = values.load(got), values.load(want)
    are_numbers = all(isinstance(each, np.ndarray) and each.dtype.kind in "biuf" for each in (ours, theirs))
    if not are_numbers or shape_of(got) != shape_of(want):
        return math.inf
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.abs(ours.astype(np.float64) - theirs), posinf=0).max(initial=0))
