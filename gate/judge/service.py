"""The judge's process: one job in, one result out, whatever happens."""

import contextlib

from gate import records
from gate.judge.command.visits import Running
from gate.judge.execute.processes import Workers
from gate.model.result import Phase
from gate.process.job import Job
from gate.worker import channel, frames, protocol
from gate.worker.reads import journal


class JudgeService:
    def judge(self, request: protocol.Judge) -> list[protocol.Json]:
        job = records.load(Job, request["job"])
        frames.set_project(job.folder, job.root)
        with contextlib.closing(Workers(job)) as workers:
            running = Running(job, workers) if job.model.command else None
            from gate.judge import routes  # numpy and onnx take a second, for which a command need not wait

            journal.follow(workers.journal)
            results = routes.judge(job, workers, running, _report_progress)
        return [records.dump(result) for result in results]


def _report_progress(phase: Phase, text: str) -> None:
    channel.send({"event": {"stage": phase, "text": text}})
