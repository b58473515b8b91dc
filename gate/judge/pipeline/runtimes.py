"""The runtimes of one model, each in a worker of its own."""

import contextlib
from collections.abc import Iterator

from gate.judge.execute.processes import Workers
from gate.judge.execute.runner import Runner
from gate.judge.execute.runtime_worker import RuntimeWorker
from gate.judge.stop import Progress
from gate.model.plan import Runtime
from gate.model.result import RuntimeUsed
from gate.process.job import Job


class Runtimes:
    def __init__(self, job: Job, workers: Workers) -> None:
        self._job = job
        self._workers = workers
        self._backends: dict[Runtime, RuntimeWorker] = {}
        self._seconds: list[RuntimeWorker] = []
        self.configured = [self._runner(runtime, f"runtime:{runtime.id}") for runtime in job.model.runtimes]
        self.reference = self._reference()
        for runner in self.configured:
            if runner.runtime.name != self.reference.runtime.name or runner.runtime.provider:
                runner.stand_in = self.reference

    def _reference(self) -> Runner:
        """A file with custom ops runs only with their libraries, as an original too."""
        plain = Runtime()
        for runner in self.configured:
            runtime = runner.runtime
            if runtime.name != plain.name or not runtime.libraries:
                continue
            if not runtime.provider and not runtime.options:
                return runner
            return self._runner(Runtime(id="reference", libraries=runtime.libraries), f"runtime:{runtime.id}")
        shared = [runner for runner in self.configured if runner.runtime == plain]
        return shared[0] if shared else self._runner(plain, "reference")

    def _runner(self, runtime: Runtime, launch: str) -> Runner:
        self._backends[runtime] = RuntimeWorker(runtime, self._workers, launch, self._job)
        self._seconds.append(RuntimeWorker(runtime, self._workers, launch, self._job))  # it starts only if it is used
        return Runner(runtime, self._backends[runtime], self._seconds[-1])

    @contextlib.contextmanager
    def started(self, progress: Progress) -> Iterator[None]:
        """Their workers are ended with the others of the file, and start anew the next time. Raises Stop."""
        progress("environment", "starting")
        try:
            for runner in self.configured:
                self._backends[runner.runtime].start()
            yield
        finally:
            for backend in (*self._backends.values(), *self._seconds):
                backend.worker = None

    @property
    def used(self) -> tuple[RuntimeUsed, ...]:
        return tuple(backend.used for backend in self._backends.values() if backend.used.version)
