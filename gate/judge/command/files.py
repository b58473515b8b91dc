"""A command's files, and the versions that each goes through."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from gate.judge.command.memory import Memory
from gate.judge.graph.load import Graph
from gate.judge.pipeline import paths
from gate.judge.pipeline.pipeline import Pipeline
from gate.judge.pipeline.stages import Earlier
from gate.model.plan import Model
from gate.process.job import Job
from gate.worker.command.messages import Caught
from gate.worker.protocol import Feed

UNSAVED = "model"  # the name of an export that stays in memory


@dataclass(eq=False)
class Version:
    """The content of a file at one time: as an exporter wrote it, or as the command leaves it."""

    file: "File"
    path: str  # which holds it, and stays as it is
    unpacked: str | None = None  # the same as ONNX, for an .ort file
    parent: "Version | None" = None  # of which it is a conversion, or an edit
    relatives: "list[Version]" = field(default_factory=list)  # others that it may contain
    # These are known once it has been judged.
    is_right: bool = False
    made_from: "list[Version]" = field(default_factory=list)  # those of its origins that were found in it
    memory: Memory | None = None  # of the model, where it computes what that does
    earlier: Earlier | None = None  # None where the model's domain is not its own
    example: Feed | None = None  # on which it then runs

    @property
    def as_onnx(self) -> str:
        return self.unpacked or self.path

    @property
    def origins(self) -> "list[Version]":
        return [self.parent, *self.relatives] if self.parent else self.relatives

    @property
    def ancestor(self) -> "Version":
        """The first of those that it was made from, or itself."""
        return self.made_from[0].ancestor if self.made_from else self

    def open(self, job: Job) -> Graph:
        """Raises Stop."""
        graph = paths.open_graph(job, self.as_onnx, "checker", paths.label(job, self.path))
        graph.path = self.path
        return graph


@dataclass(eq=False)
class File:
    """An ONNX file that the command exported, wrote or read. Each that has a pipeline is one model of the report."""

    path: str  # as the command knew it
    caught: Caught | None = None  # for an export
    data: list[str] = field(default_factory=list)  # the names of the export's external data
    exported: Version | None = None
    final: Version | None = None  # where it is left otherwise than it was exported, or was not exported
    shipped: str | None = None  # where it is when the command has ended
    test: str | None = None  # that made it
    name: str = ""
    model: Model = field(default_factory=lambda: Model(""))  # with the entries under `files` that match it
    model_when_exported: Model = field(default_factory=lambda: Model(""))  # it may have had another name then
    pipeline: Pipeline | None = None
    digest: str | None = None  # of an export that has been freed
    notes: list[str] = field(default_factory=list)

    @property
    def is_in_memory(self) -> bool:
        return bool(self.caught and self.caught["is_in_memory"])

    @property
    def versions(self) -> list[Version]:
        return [version for version in (self.exported, self.final) if version]

    @property
    def shown(self) -> str:
        """For a message."""
        return "the export" if self.is_in_memory and not self.shipped else os.path.basename(self.shipped or self.path)

    @property
    def stem(self) -> str:
        if self.is_in_memory and not self.shipped:
            return UNSAVED
        return stem_of(self.shipped or self.path)

    @property
    def names(self) -> list[str]:
        """By which an entry under `files` may speak of it."""
        return [self.name, self.stem, self.shown]


def stem_of(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def give_names(files: Sequence[File]) -> None:
    """A repeated one gets a number. The files that ship have the first choice."""
    taken = set()
    for file in sorted(files, key=lambda each: not each.shipped):
        wanted = file.shown if file.shown.lower().endswith(".ort") else file.stem
        if file.test:
            wanted = f"{file.test.replace('/', '_')}:{wanted}"
        choices = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
        file.name = next(name for name in choices if name not in taken)
        taken.add(file.name)
