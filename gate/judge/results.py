"""Turn checks into the report's findings, notes, outputs and ops."""

from collections.abc import Sequence
from dataclasses import replace

from gate.judge.check import RuntimeCheck
from gate.judge.decide.difference import Difference
from gate.judge.decide.observation import Doubt, Observation
from gate.judge.decide.rule import decide
from gate.judge.explain import lossy, reasons, repro, trees, would_pass
from gate.judge.explain.advice import Provenance, advise
from gate.judge.explain.experiments import Clue
from gate.judge.graph import op_kinds, versions
from gate.judge.graph.outline import outline
from gate.judge.lossy.excess import percent
from gate.judge.observe import fallback
from gate.judge.observe.answers import is_tiny
from gate.judge.observe.op import FileOp
from gate.judge.observe.outputs import Outcome
from gate.model.plan import KnownFailure
from gate.model.result import AppResult, Evidence, File, Finding, Measured, Node, Op, Output, Phase, Tried

COARSE_OP_NODES = 200  # an op of more nodes gets a note
RANKED = 3  # ops in the note on what quantization costs
QUANTIZATIONS = {"int8": "int8", "int4": "4-bit quantization"}
AROUND_AN_OP = {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}
ALL_NAN = "is all NaN in the original too, which shows nothing. Give the inputs a 'range', or real 'samples'"
Reported = list[tuple[FileOp, Op]]


class ResultBuilder:
    def __init__(self, out: str) -> None:
        """Reproducers go into the folder `out`."""
        self.findings: list[Finding] = []
        self.outputs: list[Output] = []
        self.ops: list[Op] = []
        self.metrics: list[Measured] = []
        self.app: AppResult | None = None
        self.notes: list[str] = []
        self.background: list[str] = []
        self.versions: dict[str, str] = {}
        self.tried: list[Tried] = []  # for each file
        self.matched: list[KnownFailure] = []  # the known failures that were met
        self.exporter: str | None = None
        self.file: File | None = None
        self._out = out

    @property
    def coverage(self) -> float:
        return self._share_with("alone", "merged")

    @property
    def isolation(self) -> float:
        return self._share_with("alone")

    def _share_with(self, *evidence: Evidence) -> float:
        total = sum(len(op.nodes) for op in self.ops)
        if not total:  # a graph may hand its input straight back
            return float(any(output.status == "pass" for output in self.outputs))
        return sum(len(op.nodes) for op in self.ops if op.evidence in evidence) / total

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def explain(self, text: str) -> None:
        """A note on which nobody can act."""
        if text not in self.background:
            self.background.append(text)

    def add_complaint(self, complaint: str | None, checks: Sequence[RuntimeCheck]) -> None:
        """The checker's; known failures cover it if they hold every node that it rejects."""
        stage = checks[0].stage
        ops = [each for check in checks for each in check.ops]
        known = {member.position for each in ops if each.verdict.status == "known" for member in each.members}
        invalid = {member.position for check in checks for member in check.invalid}
        if complaint and not (invalid and invalid <= known):
            message = f"onnx.checker rejects {stage.label}: {complaint}"
            self.findings.append(Finding("checker", message, step=stage.step))

    def add(self, check: RuntimeCheck, provenance: Provenance, clue: Clue | None) -> None:
        step = check.stage.step
        self.matched += check.known
        for pardon in check.pardons:
            self.explain(f"{reasons.OF_OUTPUTS[pardon]} (after {step})" if step else reasons.OF_OUTPUTS[pardon])
        self._add_run_failure(check)
        self._add_outputs(check)
        placed = [part for each in check.ops for part in fallback.placed(each)]
        reported = [(each, self._op(check, each, provenance, clue)) for each in placed]
        self.ops += [op for _, op in reported]
        if check.too_new:
            self.ops.append(_too_new(check))
        if idle := fallback.ran_nothing(check.stage, check.runner):
            self._find(check, "run", idle)
        self._add_failed_ops(check, [op for _, op in reported])
        self._require_evidence(check, [op for _, op in reported])
        self._note_doubts_and_pardons(reported)
        self._note_losses(check, reported)

    def add_failures(self, more: "ResultBuilder", remark: str = "") -> None:
        """From other samples of a file that is here already."""
        self.findings += [replace(finding, message=finding.message + remark) for finding in more.findings]
        self.matched += more.matched
        self.ops += [op for op in more.ops if op.status in ("fail", "known")]

    def add_evidence(self, more: "ResultBuilder") -> None:
        """From other samples too: their ops take the place of the unchecked ones that they show something of."""

        def nodes(op: Op) -> set[object]:
            return {(node, op.runtime, op.step) for node in op.nodes if node.op_type != "Constant"}

        passed = set().union(*(nodes(op) for op in more.ops if op.status == "pass"))
        superseded = [op for op in self.ops if op.status == "unchecked" and nodes(op) & passed]
        wanted = set().union(*map(nodes, superseded))
        self.ops = [op for op in self.ops if op not in superseded]
        self.ops += [op for op in more.ops if op.status in ("pass", "unchecked") and nodes(op) & wanted]

    def keep_only(self, runtime: str) -> None:
        """Drop what other runtimes found of a file that turns out not to be deployed, if that one has judged it."""
        if not any(op.runtime == runtime for op in self.ops):
            return
        self.findings = [each for each in self.findings if each.runtime in (None, runtime)]
        self.outputs = [each for each in self.outputs if each.runtime in (None, runtime)]
        self.ops = [each for each in self.ops if each.runtime in (None, runtime)]
        self.metrics = [each for each in self.metrics if each.runtime in (None, runtime)]

    def add_metrics(self, metrics: Sequence[Measured]) -> None:
        self.metrics += metrics
        for metric in metrics:
            if metric.status == "pass":
                continue
            name = " of ".join(filter(None, (metric.name, metric.output)))
            problem = "could not be measured on every sample"
            if metric.value is not None:
                problem = f"is {metric.value:.6g}, below its min of {metric.min:g}"
            self.findings.append(Finding("outputs", f"the metric {name} {problem}", metric.runtime, metric.step))

    def add_to_next_step(self, step: str, text: str) -> None:
        """To the step's first failure, which every format shows."""
        for position, op in enumerate(self.ops):
            if op.step == step and op.status == "fail":
                self.ops[position] = replace(op, next_step=f"{op.next_step} {text}")
                return
        position, finding = next(each for each in enumerate(self.findings) if each[1].step == step)
        self.findings[position] = replace(finding, message=f"{finding.message}\n{text}")

    def _find(self, check: RuntimeCheck, phase: Phase, message: str, sample: str | None = None) -> None:
        self.findings.append(Finding(phase, message, check.runner.runtime.id, check.stage.step, sample))

    def _add_run_failure(self, check: RuntimeCheck) -> None:
        ordinary_first = sorted(check.outcomes, key=lambda each: _is_tiny(check, each))
        outcome = next((outcome for outcome in ordinary_first if outcome.failure), None)
        if outcome is None or outcome.failure is None:
            return
        failure, sample = outcome.failure, None
        problem = f"does not {failure.phase} in {check.runner.runtime.id}"
        if failure.phase == "run":
            sample = outcome.sample.label
            problem += f" on {sample}"
        problem = versions.too_new(check.stage.graph, str(failure)) or f"{problem}: {failure}"
        self._find(check, failure.phase, f"{check.stage.label} {problem}", sample)

    def _add_outputs(self, check: RuntimeCheck) -> None:
        stage = check.stage
        if not stage.outputs:
            counts = f"{len(stage.graph.outputs)} outputs, where the original has {len(stage.answers.kept)}"
            self._find(check, "outputs", f"{stage.label} has {counts}. Drop some with null under 'outputs'")
        for position, output in enumerate(stage.outputs):
            self.outputs.append(self._output(check, output.name, position))

    def _output(self, check: RuntimeCheck, name: str, position: int) -> Output:
        failed = Output(name, "fail", runtime=check.runner.runtime.id, step=check.stage.step)
        computed = [outcome for outcome in check.outcomes if not outcome.failure]
        if not computed:
            return replace(failed, reason="it could not be computed")
        ordinary = [each for each in computed if not (each.differences[position].ok or _is_tiny(check, each))]
        outcome = max(ordinary or computed, key=lambda outcome: outcome.differences[position].severity)
        sample, found = outcome.sample.label, outcome.differences[position]
        if all(outcome.differences[position].vacuous for outcome in computed):
            found = Difference(False, ALL_NAN)
        measured = replace(
            failed,
            max_abs_error=found.max_abs_error,
            error_ratio=found.ratio,
            tolerance=found.applied,
            would_pass=would_pass.for_output(check, position, found),
            mismatch=found.mismatch,
            reason=found.reason,
            sample=sample,
        )
        if not found.ok:
            how = f"differs by {found.max_abs_error:.3g}" if found.max_abs_error else "is wrong"
            message = f"{name} {how} on {sample}: {found.reason}"
            if found.would_pass and (key := lossy.missing_budget(check.stage)):
                message += f". {key}"
            self._find(check, "outputs", message, sample)
            return measured
        if len(computed) < len(check.outcomes):
            return replace(measured, reason="it could not be computed on every sample")
        return replace(measured, status="pass")

    def _op(self, check: RuntimeCheck, judged: FileOp, provenance: Provenance, clue: Clue | None) -> Op:
        verdict, found = judged.verdict, judged.verdict.difference
        op = Op(
            verdict.status,
            tuple(replace(member.label, provider=judged.providers.get(member)) for member in judged.members),
            judged.op.sources,
            reason=reasons.of(judged),
            runtime=check.runner.runtime.id,
            step=check.stage.step,
            sample=judged.aligned.sample.label,
            evidence=verdict.evidence,
            within=judged.members[-1].within if judged.members else None,
        )
        if verdict.status != "unchecked":
            op = replace(op, max_abs_error=found.max_abs_error, error_ratio=found.ratio, tolerance=found.applied)
        if verdict.is_failure:
            if in_tree := trees.explain(judged, shows_values=not provenance.has_private_data):
                op = replace(op, reason=f"{op.reason}. {in_tree}")
            advice = advise(check, judged, provenance, clue)
            op = replace(op, layer=advice.layer, next_step=advice.next_step, sources=advice.sources or op.sources)
            op = replace(op, opset=advice.opset, would_pass=would_pass.for_op(judged), mismatch=found.mismatch)
            op = replace(op, before=judged.neighbours.before, after=judged.neighbours.after)
            used = check.runner.backend.used
            found_with = {**self.versions, used.name: used.version or "unknown"}
            runtime = replace(check.runner.runtime, provider=used.provider, options=used.options)
            return replace(op, repro=repro.write(self._out, judged.op, op, found_with, runtime))
        if verdict.status == "pass" and len(op.nodes) > COARSE_OP_NODES:
            self.explain(f"{len(op.nodes):,} nodes could be judged only as one op, ending in {op.nodes[-1].name}")
        return op

    def _add_failed_ops(self, check: RuntimeCheck, ops: list[Op]) -> None:
        by_phase: dict[Phase, list[Op]] = {"ops": [], "optimizer": []}
        for op in ops:
            if op.status == "fail":
                is_optimizers = op.layer in ("exporter-optimizer", "runtime-optimizer")
                by_phase["optimizer" if is_optimizers else "ops"].append(op)
        for phase, failed in by_phase.items():
            if not failed:
                continue
            first, *rest = failed
            others = f", and {len(rest)} more" if rest else ""
            self._find(check, phase, f"{_title(first)} fails{others}: {first.reason}", first.sample)

    def _require_evidence(self, check: RuntimeCheck, ops: list[Op]) -> None:
        """Nodes that only work out sizes or constants are right on any data, and say nothing about the model."""
        has_failed = any(op.status in ("fail", "known") for op in ops) or not all(each.ok for each in check.outcomes)
        unchecked = [op for op in ops if op.status == "unchecked"]
        if has_failed or not unchecked:
            return
        if not any(each.shows_data for each in check.ops):
            largest = max(unchecked, key=lambda op: len(op.nodes))
            message = f"nothing was shown of {check.stage.label}. At {_title(largest)}, {largest.reason}"
            self._find(check, "ops", message, largest.sample)

    def _note_doubts_and_pardons(self, reported: Reported) -> None:
        for pardon, text in reasons.OF_OPS.items():
            if pardoned := [op for each, op in reported if each.verdict.pardon == pardon]:
                self.explain(f"{_titles(pardoned)} {text}")
        if leads := [op for each, op in reported if each.verdict.doubt in ("unconfirmed", "paired by chance")]:
            self.note(f"{_titles(leads)} is not verified: {leads[0].reason}")
        known = [op for _, op in reported if op.status == "known"]
        if never_ran := [op for op in known if op.evidence == "none"]:
            self.note(f"the file as a whole was not compared: {_titles(never_ran)} is a known failure")
        elif known:
            self.note(f"{_titles(known)} is wrong, and accepted as a known failure")

    def _note_losses(self, check: RuntimeCheck, reported: Reported) -> None:
        if check.stage.rules.is_mirrored:
            self.explain("the original is quantized itself, so values may be rounded one step the other way")
            return
        losses = [(each.verdict.difference.loss or 0.0, op) for each, op in reported]
        losses.sort(key=lambda entry: entry[0], reverse=True)
        for kind, name in QUANTIZATIONS.items():
            worst = [(loss, op) for loss, op in losses if loss and op.tolerance and op.tolerance.kind == kind]
            if worst:
                ranking = ", ".join(f"{_title(op)} at {percent(loss)}" for loss, op in worst[:RANKED])
                self.note(f"the ops that {name} costs most, by share of their scale: {ranking}")


def _is_tiny(check: RuntimeCheck, outcome: Outcome) -> bool:
    return is_tiny(outcome.sample, check.stage.answers.samples[0])


def _too_new(check: RuntimeCheck) -> Op:
    """All nodes of a file that the runtime refuses as a whole."""
    nodes = tuple(member.label for each in outline(check.stage.graph) for member in (*each.inner(), each))
    return never_compared(nodes, "too new", check.runner.runtime.id, check.stage.step)


def never_compared(nodes: tuple[Node, ...], doubt: Doubt, runtime: str, step: str | None) -> Op:
    verdict = decide([Observation(doubt=doubt)])
    return Op(
        verdict.status, nodes, reason=reasons.DOUBTS[doubt], runtime=runtime, step=step, evidence=verdict.evidence
    )


def _titles(ops: list[Op]) -> str:
    first, *rest = ops
    if rest:
        return f"{_title(first)}, like {len(rest)} more,"
    return _title(first)


def _title(op: Op) -> str:
    title = "an op"
    if op.nodes:
        computing = [node for node in op.nodes if node.op_type not in AROUND_AN_OP]
        integer = [node for node in computing if op_kinds.is_quantized(node.op_type)]
        node = (integer or computing or op.nodes[:1])[-1]
        title = f"{node.op_type} {node.name}"
    elif op.sources:
        title = op.sources[0].op
    if op.sources and op.sources[0].file:
        title += f" ({op.sources[0].file}:{op.sources[0].line})"
    return title
