"""Run files, subgraphs and single nodes in a runtime."""

import contextlib
import os
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Literal, Protocol, runtime_checkable

import onnx

from gate.judge.graph import subgraph
from gate.judge.graph.load import Graph
from gate.model.plan import Runtime
from gate.model.result import RuntimeUsed
from gate.worker.protocol import Feed, Kernel, Ref

SESSIONS_KEPT = 256
STAND_IN = "reference"  # as a provider: the node ran in the reference runtime
RunPhase = Literal["load", "run"]
Run = Callable[[Feed], list[Ref]]
Draw = Callable[[], list[Ref] | None]  # None where it cannot be made


class RunFailure(Exception):
    def __init__(self, phase: RunPhase, message: str) -> None:
        super().__init__(message)
        self.phase: RunPhase = phase


class Session(Protocol):
    def run(self, feed: Feed) -> list[Ref]:
        """Raises RunFailure, of the phase `load` if the model does not load."""

    def close(self) -> None: ...


@runtime_checkable
class MayFallBack(Protocol):
    def kernels(self) -> list[Kernel] | None:
        """What a session ran, and where. None if it has not run, or if its provider is the only one."""


class Backend(Protocol):
    """A runtime, wherever it runs."""

    @property
    def generic(self) -> bool:
        """Whether it takes weights as inputs and inputs without shapes, so that nodes alike can share a session."""

    @property
    def used(self) -> RuntimeUsed:
        """Without a version until it has started."""

    def open(self, model: str | bytes, optimize: bool) -> Session:
        """`model` is a path or a serialized ModelProto. With `optimize`, it runs as it would be deployed."""


class Runner:
    def __init__(self, runtime: Runtime, backend: Backend, second: Backend | None = None) -> None:
        """`second` is the same runtime in another process."""
        self.runtime = runtime
        self.backend = backend
        self._second = second or backend
        self.stand_in: Runner | None = None  # for a node that loads only within its file, such as one on a sequence
        self._runs_whole: dict[str, bool] = {}  # by path: whether every run of that file succeeded
        # These two stay empty unless nodes can run somewhere else.
        self.ran_in_file: dict[str, list[Kernel]] = {}  # by its path, as deployed
        self.ran_alone: weakref.WeakKeyDictionary[Graph, dict[int, list[Kernel]]] = weakref.WeakKeyDictionary()
        self._shared: dict[bytes, Session] = {}
        self._have_run: set[str] = set()  # the types of node that have run in a shared session

    @contextlib.contextmanager
    def session(self, path: str, *, optimize: bool, apart: bool = False) -> Iterator[Run]:
        """The function raises RunFailure. In a session `apart`, another thread may call it while nodes are run."""
        backend = self._second if apart else self.backend
        with contextlib.closing(backend.open(path, optimize)) as session:

            def run(feed: Feed) -> list[Ref]:
                has_never_failed = self._runs_whole.get(path, True)
                self._runs_whole[path] = False
                results = session.run(feed)
                self._runs_whole[path] = has_never_failed
                return results

            yield run
            kernels = _kernels(session)
            if optimize and kernels is not None:
                self.ran_in_file[path] = kernels

    def run_nodes(
        self,
        graph: Graph,
        nodes: Sequence[int],
        known: Mapping[str, Ref],
        outputs: Sequence[str],
        *,
        optimize: bool,
        pins: Collection[str] = (),
    ) -> list[Ref]:
        """The outputs of these nodes, run as one model. Raises RunFailure."""
        folded = () if self.backend.generic else subgraph.foldable(graph, nodes, known)
        model, feed = subgraph.faithful(graph, nodes, known, outputs, pins=pins, folded=folded)
        with self.part(graph, model, optimize=optimize) as session:
            results = session.run(feed)
            if len(nodes) == 1 and not optimize and (kernels := _kernels(session)):
                self.ran_alone.setdefault(graph, {})[nodes[0]] = kernels
            return results

    @contextlib.contextmanager
    def part(self, graph: Graph, model: onnx.ModelProto, *, optimize: bool) -> Iterator[Session]:
        """A session for a model that was cut from the graph."""
        path = graph.store.new_path(".onnx")
        with open(path, "wb") as file:
            file.write(model.SerializeToString())
        try:
            with contextlib.closing(self.backend.open(path, optimize)) as session:
                yield session
        finally:
            with contextlib.suppress(OSError):
                os.unlink(path)

    @contextlib.contextmanager
    def drawing(
        self, graph: Graph, nodes: Sequence[int], known: Mapping[str, Ref], outputs: Sequence[str], *, optimize: bool
    ) -> Iterator[Draw]:
        """A function that runs these nodes as one model, with new random numbers each time. It raises RunFailure."""
        model, feed = subgraph.faithful(graph, nodes, known, outputs)
        subgraph.seed_apart(model)
        with self.part(graph, model, optimize=optimize) as session:
            yield lambda: session.run(feed)

    def run_node(self, graph: Graph, index: int, known: Mapping[str, Ref], is_a_trial: bool = False) -> Feed:
        """What the node writes. Raises RunFailure, whose message does not matter in a trial."""
        return dict(zip(graph.writes[index], self._outputs_of(graph, index, known, is_a_trial), strict=False))

    def _outputs_of(self, graph: Graph, index: int, known: Mapping[str, Ref], is_a_trial: bool) -> list[Ref]:
        if constant := graph.constant(index):
            return [constant]
        if self.backend.generic:
            model, feed = subgraph.generic(graph, index, known)
            try:
                made = self._shared_session(model).run(feed)
            except RunFailure:  # it counts only if the node fails as the file has it, too
                if is_a_trial and graph.nodes[index].op_type in self._have_run:
                    raise
            else:
                self._have_run.add(graph.nodes[index].op_type)
                return made
        try:
            return self.run_nodes(graph, [index], known, graph.writes[index], optimize=False)
        except RunFailure as failure:
            if self.stand_in is None or failure.phase != "load" or not self._runs_whole.get(graph.path):
                raise
        results = self.stand_in._outputs_of(graph, index, known, is_a_trial)
        self.ran_alone.setdefault(graph, {})[index] = [{"name": graph.nodes[index].name, "provider": STAND_IN}]
        return results

    def _shared_session(self, model: bytes) -> Session:
        if model not in self._shared:
            if len(self._shared) == SESSIONS_KEPT:
                oldest = next(iter(self._shared))
                self._shared.pop(oldest).close()
            self._shared[model] = self.backend.open(model, False)
        return self._shared[model]


def _kernels(session: Session) -> list[Kernel] | None:
    if isinstance(session, MayFallBack):
        return session.kernels()
    return None
