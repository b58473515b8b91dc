"""PyTorch modules. The eager run is the truth: an ExportedProgram or a trace may already be wrong."""

from __future__ import annotations

import contextlib
import copy
import json
import re
import sys
from typing import Any, Iterator

import torch

from ... import sample_names
from ...ahead import Ahead
from ...failures import ExportError
from ...protocol import (
    AsExporting,
    Description,
    Feed,
    Json,
    MeasureRounding,
    OpSource,
    PathEvent,
    Ref,
    Remedies,
    Replay,
    StateWrite,
    Threshold,
    Uses,
)
from ...recording import Recording
from .. import Context, ExportFacts, ExportRequest
from . import attention, blame, calls, exporters, pretending, probing, releases, state
from .arguments import Arguments, Binder
from .exporters import warm_up
from .lines import line_events
from .recorder import Recorder
from .replay import CallKeeper, Kept
from .shadow import Shadow
from .unseen import Unseen
from .uses import UseWatcher

__all__ = ["adopt", "warm_up"]

NARROWER = {torch.float64: torch.float32, torch.complex128: torch.complex64}
NEEDS_GRAD = re.compile(r"not require grad|not have been used in the graph")
LONGEST_TROUBLE = 120  # characters
REMEDIES: Remedies = {
    "branch": "Say it with tensor ops (torch.where, torch.cond, a reduction), so that the graph holds every path.",
    "read": "A value that leaves torch (.item(), .tolist(), .numpy()) is frozen. Keep it a tensor.",
    "size": "Read sizes as x.shape[i], not through len(), int() or .data.",
    "optimizer": "It passes with the exporter's optimizer off: `export: {options: {optimize: false}}`.",
}


class TorchSource:
    def __init__(self, model: Any, context: Context) -> None:
        self.notes = []
        if any(module.training for module in model.modules()):
            self.notes.append("the model was in train mode; it is exported and compared in eval mode")
        self.model, self.context = model.eval(), context
        self.own_arguments = Arguments(self.model)
        self.arguments: Binder = self.own_arguments
        self.remedies = REMEDIES
        self.needs_grad = False  # its forward calls autograd
        self._moved: list[Threshold] = []
        self.program: Any = None
        self.is_program_flat = False  # it takes the feed's tensors, one by one
        self.keys: list[str | None] = []
        self.kept: dict[int, Kept] = {}
        self.recorded: list[OpSource] = []  # the ops of the first recording, which is of the sample to export with
        self.as_built = state.Snapshot(self.model)
        self.unreadable: dict[str, str] = {}  # by sample, why its scripted code is not recorded op by op
        if attention.has_fast_path(self.model):
            self.notes.append(attention.NOTE)

    def describe(self) -> Description:
        about: Description = {"framework": "torch", "notes": self.notes, "remedies": self.remedies}
        about["exporter"] = releases.default_exporter()
        about["parameters"] = [parameter.name for parameter in calls.parameters_of(self.model)]
        about["weight_bytes"] = _weight_bytes(self.model)
        if size := _image_size(self.model):
            about["image_size"] = size
        return about

    def set_constants(self, constants: Json) -> None:
        self.own_arguments.constants = constants

    def feeds(self, samples: list[Json], names: list[str], notes: list[str], *, are_batches: bool) -> list[Feed]:
        if are_batches and not names:
            kept = list(map(self.own_arguments.without_labels, samples))
            if kept and len(kept[0]) < len(samples[0]):
                notes.append(sample_names.left_out([f"item {at}" for at in range(len(kept[0]), len(samples[0]))]))
            samples = kept
        flat = [self.own_arguments.flatten(sample, names, notes) for sample in samples]
        if flat and not names and self._refuses_float64(flat[0]):
            flat = [{name: _narrowed(tensor) for name, tensor in each.items()} for each in flat]
            notes.append(sample_names.narrowed("float32"))
        return [{name: calls.save(tensor, self.context.store) for name, tensor in each.items()} for each in flat]

    def _refuses_float64(self, tensors: dict[str, Any]) -> bool:
        """numpy makes it unasked, but some models mean it."""
        if not any(tensor.dtype in NARROWER for tensor in tensors.values()):
            return False
        if any(parameter.dtype in NARROWER for parameter in self.model.parameters()):
            return False
        try:
            self._outputs({name: calls.save(tensor, self.context.store) for name, tensor in tensors.items()})
        except RuntimeError:
            return True
        return False

    @contextlib.contextmanager
    def _running(self, draw: int = 0) -> Iterator[None]:
        _seed(self.context.seed + draw)  # random ops draw the same in every run of one sample
        with torch.set_grad_enabled(self.needs_grad), _without_compiling(), attention.without_fast_path():
            yield

    def _call(self, function: Any, tensors: dict[str, Any], mode: Any = None, draw: int = 0) -> list[Any]:
        moved = probing.MovedThresholds(self._moved) if self._moved else None
        with self._running(draw), mode or contextlib.nullcontext(), moved or contextlib.nullcontext():
            args, kwargs = self.arguments.bind(tensors)  # filling a KV cache takes ops, which the export has too
            result = function(*args, **kwargs)
        self.keys = calls.keys(result)
        return [torch.as_tensor(leaf) for leaf in calls.flatten(result)]

    def _outputs(self, feed: Feed) -> list[Any]:
        try:
            return self._call(self.model, self.arguments.tensors(feed))
        except RuntimeError as error:
            if self.needs_grad or not NEEDS_GRAD.search(str(error)):
                raise
        self.needs_grad = True
        return self._outputs(feed)

    def _unseen(self, feed: Feed, recorder: Recorder) -> Unseen:
        return Unseen(recorder, self.unreadable.get(_key(feed)))

    def _watch(self, feed: Feed, unseen: Unseen) -> list[Any]:
        recorder = unseen.recorder
        tensors = self.arguments.tensors(feed)
        recorder.begin(tensors, feed)
        with unseen.watching():
            outputs = self._call(self.model, tensors, recorder)
        recorder.end(outputs)
        return outputs

    def run(self, feed: Feed) -> list[Ref]:
        return [calls.save(output, self.context.store) for output in self._outputs(feed)]

    def draw(self, feed: Feed, number: int) -> list[Ref]:
        outputs = self._call(self.model, self.arguments.tensors(feed), draw=number)
        return [calls.save(output, self.context.store) for output in outputs]

    def state_writes(self, feed: Feed) -> list[StateWrite]:
        """Finding them means putting attributes back, so it is done in a fork, or else on a copy of the model."""

        def in_the_fork() -> list[StateWrite]:
            self.enter_fork()
            self.context.store.split_off()
            return self._probe_state(feed)

        if sys.platform == "linux" and self.can_fork():  # many models cannot be copied, such as scripted ones
            writes: list[StateWrite] = Ahead(in_the_fork, self.context.store.new_path(".json")).result() or []
            return writes
        probe = copy.copy(self)
        probe.as_built = copy.deepcopy(self.as_built)
        probe.model = probe.as_built.model
        return probe._probe_state(feed)

    def _probe_state(self, feed: Feed) -> list[StateWrite]:
        recorder = Recorder(self.model, Recording(), None)
        self._watch(feed, self._unseen(feed, recorder))
        # After several runs on one sample, a short history looks like a fresh one.
        tensors = self.arguments.tensors(feed)
        with contextlib.suppress(Exception):
            self._call(
                self.model, {name: each / 2 if each.is_floating_point() else each for name, each in tensors.items()}
            )
        return state.writes_that_matter(self.as_built, lambda: self._outputs(feed), recorder)

    def run_bounded(self, feed: Feed, most_ops: int) -> list[Ref]:
        outputs = self._call(self.model, self.arguments.tensors(feed), probing.Bounded(most_ops))
        return [calls.save(output, self.context.store) for output in outputs]

    def uses(self, feed: Feed, *, follows_numbers: bool) -> Uses:
        tensors = self.arguments.tensors(feed)
        watcher = UseWatcher(tensors, follows_numbers=follows_numbers)
        with contextlib.suppress(Exception):  # it may reject the sample, and some code takes no subclass of int
            self._call(self.model, tensors, watcher)
        return watcher.found

    def run_as_exporting(self, feed: Feed) -> AsExporting:
        keys = self.keys
        with pretending.to_export() as asked:
            outputs = self.run(feed)
        self.keys = keys
        return {"outputs": outputs, "asked": asked}

    def move_thresholds(self, thresholds: list[Threshold]) -> None:
        self._moved = thresholds

    def weights(self, recording: int) -> dict[int, list[Any]]:
        return {op: probing.weights_in(call.arguments) for op, call in self.kept[recording].calls.items()}

    def can_fork(self) -> bool:
        return can_fork(self.model)

    def enter_fork(self) -> None:
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork

    def output_keys(self) -> list[str | None]:
        return self.keys

    def record(self, feed: Feed, recording: Recording) -> None:
        keeper = CallKeeper(self.model, recording, self.context.store)
        if trouble := self._try_recording(feed, keeper):
            self.unreadable[_key(feed)] = trouble
            recording.clear()
            keeper = CallKeeper(self.model, recording, self.context.store)
            self._watch(feed, self._unseen(feed, keeper))
        self.kept[recording.key] = Kept(recording, keeper.calls)
        self.recorded = self.recorded or [op["source"] for op in recording.ops]

    def _try_recording(self, feed: Feed, recorder: Recorder) -> str | None:
        """Returns why scripted code cannot be run one node at a time, where it cannot."""
        unseen = self._unseen(feed, recorder)
        try:
            outputs = self._watch(feed, unseen)
        except Exception as error:
            if not unseen.has_interpreted:
                raise
            return str(error).strip().partition("\n")[0][:LONGEST_TROUBLE]
        if not unseen.has_interpreted:
            return None
        native = self._outputs(feed)
        if state.same_outputs(outputs, native) or not state.same_outputs(native, self._outputs(feed)):
            return None  # a model that does not repeat itself is reported as that
        return "run one node at a time, it gives another result"

    def rounding(self, request: MeasureRounding) -> list[Ref]:
        """How far rounding alone moves these recorded tensors, within those ops (None: the whole model)."""
        tensors = request["tensors"]
        shadow = Shadow(self.model, request["ops"], tensors, request["rounds"])
        self._watch(request["feed"], self._unseen(request["feed"], shadow))
        return [self.context.store.save(shadow.deviations.get(tensor)) for tensor in tensors]

    def replay(self, request: Replay) -> list[Ref] | None:
        with self._running(request["draw"]):
            return self.kept[request["recording"]].replay(request, self.context.store)

    def path(self, feed: Feed) -> list[PathEvent]:
        """The lines and ops that this sample goes through, in order."""
        recorder = Recorder(self.model, Recording(), None)
        with line_events(recorder) as events:
            self._watch(feed, self._unseen(feed, recorder))
        return events

    def run_captured(self, feed: Feed) -> list[Ref] | None:
        """The outputs of the graph that dynamo captured, before any translation to ONNX."""
        if self.program is None:
            return None
        tensors = self.arguments.tensors(feed)
        if self.is_program_flat:
            with self._running():
                outputs = calls.flatten(self.program.module()(*tensors.values()))
        else:
            outputs = self._call(self.program.module(), tensors)
        return [calls.save(output, self.context.store) for output in outputs]

    def export(self, request: ExportRequest) -> ExportFacts:
        torch.manual_seed(self.context.seed)
        with attention.without_fast_path():
            self.program = exporters.export(self.model, self.own_arguments, request)
        self.is_program_flat = not self.own_arguments.is_flat(list(request.feed))
        optimized = self.program is not None and bool(request.options.get("optimize", True))
        return ExportFacts(request.options.get("opset_version", request.opset), optimized)

    def blame(self, error: Exception) -> ExportError:
        located = blame.locate(error)
        return ExportError([blame.refined(source, self.recorded) for source in located.sources], located.layer)

    def lend(self, feed: Feed) -> tuple[Any, dict[str, Any]]:
        try:
            model = copy.deepcopy(self.model)
        except Exception:  # some modules hold locks or non-leaf tensors
            model = self.model
        return model, self.own_arguments.nested(self.arguments.tensors(feed))


def adopt(built: Any, context: Context) -> TorchSource | None:
    if not isinstance(built, torch.nn.Module):
        return None
    return TorchSource(built, context)


def can_fork(model: Any) -> bool:
    """Whether a fork would be a true copy. Shared memory is not copied, and CUDA does not survive."""
    tensors = (*model.parameters(), *model.buffers())
    is_shared = any(each.layout == torch.strided and each.is_cpu and each.is_shared() for each in tensors)
    return not (is_shared or torch.cuda.is_initialized())


def _weight_bytes(model: Any) -> int:
    """A lazy module has none yet."""
    weights = (each for each in model.parameters() if not torch.nn.parameter.is_lazy(each))
    return sum(each.numel() * each.element_size() for each in weights)


def _image_size(model: Any) -> list[int]:
    """The height and width that timm or transformers have written down for the model, or for one inside it."""
    for module in model.modules():
        timm, config = vars(module).get("pretrained_cfg"), vars(module).get("config")
        size = timm.get("input_size") if isinstance(timm, dict) else getattr(config, "image_size", None)
        sides: list[Any] = list(size[-2:]) if isinstance(size, (list, tuple)) else [size, size]
        if len(sides) == 2 and all(type(side) is int and side > 0 for side in sides):
            return sides
    return []


def _seed(seed: int) -> None:
    """`torch.manual_seed` also queues a seed for each device that is not in use, which takes a millisecond."""
    if torch.cuda.is_initialized() or torch.backends.mps.is_available():
        torch.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)


def _narrowed(tensor: Any) -> Any:
    return tensor.to(NARROWER.get(tensor.dtype, tensor.dtype))


def _key(feed: Feed) -> str:
    return json.dumps(feed, sort_keys=True)


def _without_compiling() -> Any:
    """A context, since torch.cond and compiled modules would trace the recorder along with the model."""
    if "torch._dynamo" not in sys.modules:  # nothing compiles, and setting a stance would import it, taking seconds
        return contextlib.nullcontext()
    set_stance = getattr(getattr(torch, "compiler", None), "set_stance", None)
    if set_stance is None:  # an older torch
        return contextlib.nullcontext()
    return set_stance("force_eager")
