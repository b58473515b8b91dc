"""The rules by which the export, and the result of each step, are judged."""

from dataclasses import replace

from gate.judge.execute.onnx_original import OnnxOriginal
from gate.judge.graph.load import Graph
from gate.judge.lossy import budgets
from gate.judge.numerics.tolerance import Rules
from gate.judge.observe.answers import Answers
from gate.judge.stop import Stop
from gate.model.plan import Budget, Model, Step, Tolerance

BUILT_IN: dict[str, Budget] = {"fp16": "fp16", "int8": "int8", "int8-static": "int8"}


def for_export(model: Model, answers: Answers, graph: Graph) -> Rules:
    """Raises Stop."""
    for tolerance in (model.tolerance, *(step.tolerance for step in model.steps)):
        _require_outputs(tolerance, answers)
    return _with_mirroring(Rules(model.tolerance, model.tolerance.budget, answers.lenient), answers, graph)


def for_step(model: Model, step: Step, answers: Answers, before: Graph, after: Graph) -> Rules:
    """Any other step than ours gets the budget of what it turns out to do. Masks and metrics are of the task."""
    own, models = step.tolerance, model.tolerance
    tolerance = replace(own, masks=models.masks | own.masks, metrics=own.metrics or models.metrics)
    budget = own.budget or BUILT_IN.get(step.name) or budgets.added(before, after)
    return _with_mirroring(Rules(tolerance, budget), answers, after)


def for_later_file(model: Model, answers: Answers, before: Graph, after: Graph) -> Rules:
    """For a file that a command made from another. A bound may be for an output of another of its files."""
    bounds = {name: bound for name, bound in model.tolerance.outputs.items() if name in answers.names}
    budget = model.tolerance.budget or budgets.added(before, after)
    return _with_mirroring(Rules(replace(model.tolerance, outputs=bounds), budget, answers.lenient), answers, after)


def for_twin(model: Model, answers: Answers, twin: Graph) -> Rules:
    """For a committed file, against the fresh one. What the config allows the export is not allowed a second time."""
    return _with_mirroring(Rules(Tolerance(masks=model.tolerance.masks), None), answers, twin)


def _with_mirroring(rules: Rules, answers: Answers, graph: Graph) -> Rules:
    if rules.budget == "fp16" or not budgets.computes_on_rounded(graph):
        return rules
    original = answers.original
    if isinstance(original, OnnxOriginal):
        is_mirrored = budgets.computes_on_rounded(original.graph) and not budgets.quantizes_more(original.graph, graph)
    else:
        is_mirrored = budgets.is_quantized(answers.trace(answers.samples[0]))
    return replace(rules, budget="int8", is_mirrored=True) if is_mirrored else rules


def _require_outputs(tolerance: Tolerance, answers: Answers) -> None:
    named = dict.fromkeys(tolerance.masks, "outputs")
    named |= {metric.output: "metrics" for metric in tolerance.metrics if metric.output}
    for name, key in named.items():
        if name not in answers.names:
            listed = ", ".join(filter(None, answers.names))
            raise Stop("outputs", f"tolerance.{key} names '{name}', but the outputs are {listed}", "error")
