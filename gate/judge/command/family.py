"""Sort out the files that a command has left: where each export went, and what the others were made from."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gate.judge.command import lineage, overwritten
from gate.judge.command.files import File, Version
from gate.judge.command.lineage import Traits
from gate.judge.ledger import Event

OF_AN_OLD_FILE = "it was made from {}, which the command has not written, so it is compared with this run's {}"


class _Candidate(NamedTuple):
    name: str  # the path that the command knew it by
    traits: Traits
    version: Version


class Family:
    def __init__(self, exports: Sequence[File], events: Sequence[Event], unpack: Callable[[str], str | None]) -> None:
        """`unpack` gives an .ort file as ONNX."""
        self._exports = list(exports)
        self._events = events
        self._unpack = unpack
        self._others: list[File] = []
        self._inputs: dict[str, File] = {}  # that were there before the command

    def is_made_from_an_export(self, path: str) -> bool:
        own = lineage.traits(path)
        exported = [lineage.traits(file.versions[0].path) for file in self._exports]
        return any(own and other and any(own.shared_with(other)) for other in exported)

    def sort_out(self, left: Sequence[str]) -> list[File]:
        """The exports, and then the other files in their order."""
        homes = self._find_homes(left)
        written = {*left, *(event.path for event in self._events if event.kind in ("wrote", "exported"))}
        for event in self._events:
            if event.kind == "read" and event.path not in written and os.path.isfile(event.path):
                self._inputs.setdefault(event.path, self._new_file(event.path))
        for path in left:
            file = homes.get(path)
            if file is None:
                self._add_other(path)
            elif not lineage.is_same(path, file.versions[0].path, file.data):
                file.final = Version(file, path, parent=file.exported)
                file.final.relatives = self._relatives(file.final)
        return [*self._exports, *self._others]

    def _find_homes(self, left: Sequence[str]) -> dict[str, File]:
        """The exports that are left, by their path."""
        homes = {file.path: file for file in self._exports if file.path in left}
        for path, file in list(homes.items()):
            later_ones = [each for each in self._exports[self._exports.index(file) + 1 :] if each.path != path]
            if any(each.is_in_memory and _is_at(each, path) for each in later_ones):
                del homes[path]  # another export was saved over it
        for path in left:
            homeless = (file for file in reversed(self._exports) if file not in homes.values())
            if path not in homes and (moved := next((each for each in homeless if _is_at(each, path)), None)):
                homes[path] = moved
        for path, file in homes.items():
            file.shipped = path
        return homes

    def _new_file(self, path: str) -> File:
        tests = [event.test for event in self._events if (event.kind, event.path) == ("wrote", path)]
        file = File(path, shipped=path, test=tests[-1] if tests else None)
        file.final = Version(file, path, self._unpack(path) if path.lower().endswith(".ort") else None)
        return file

    def _add_other(self, path: str) -> None:
        file = self._new_file(path)
        version = file.versions[0]
        version.parent = self._parent(version)
        if version.parent and version.parent.file.path in self._inputs:
            self._prefer_this_runs(version, version.parent)
        if version.parent is None:
            version.relatives = self._relatives(version)
        only = version.origins[0].file if len(version.origins) == 1 else None
        if only and only.is_in_memory and not only.shipped:  # it was changed before it was saved
            only.shipped, only.final = path, version
            version.file, version.parent, version.relatives = only, only.exported, []
        else:
            self._others.append(file)

    def _prefer_this_runs(self, version: Version, old: Version) -> None:
        """An older file with the inputs and outputs of an export is that model as it used to be."""
        own = lineage.traits(old.as_onnx)
        ranked = []
        for place, file in enumerate(self._exports):
            other = lineage.traits(file.versions[-1].path)
            if own and other and not file.digest and (own.names, own.types) == (other.names, other.types):
                ranked.append((len(own.weights & other.weights), len(own.inner_names & other.inner_names), place))
        if ranked:
            version.parent = self._exports[max(ranked)[-1]].versions[-1]
            version.file.notes.append(OF_AN_OLD_FILE.format(old.file.shown, version.parent.file.shown))

    def _parent(self, version: Version) -> Version | None:
        own, candidates = lineage.traits(version.as_onnx), self._candidates(version)
        earlier = lineage.before_writing(version.path, self._events)
        described = [(each.name, each.traits) for each in candidates]
        place = lineage.parent_of(version.path, own, described, earlier) if own else None
        return None if place is None else candidates[place].version

    def _relatives(self, version: Version) -> list[Version]:
        """The latest first."""
        own, found = lineage.traits(version.as_onnx), []
        read = {event.path for event in lineage.before_writing(version.path, self._events) if event.kind == "read"}
        for name, traits, candidate in reversed(self._candidates(version)) if own else ():
            was_read = version.parent is None and (name in read or candidate.file.is_in_memory)
            is_new = candidate.file is not version.file and candidate not in found
            if is_new and own and lineage.may_contain(own, traits, was_read=was_read):
                found.append(candidate)
        return found

    def _candidates(self, version: Version) -> list[_Candidate]:
        """What each path has held before that version was written."""
        earlier = lineage.before_writing(version.path, self._events)
        read = {event.path for event in earlier if event.kind == "read"}
        known = [(path, file) for path, file in self._inputs.items() if path in read]
        exported = [event.path for event in earlier if event.kind == "exported"]
        for path in dict.fromkeys(file.path for file in self._exports):
            in_turn = [file for file in self._exports if file.path == path]  # a script may use one path for each
            file = in_turn[min(exported.count(path), len(in_turn)) - 1]
            known += [(name, file) for name in dict.fromkeys([path, file.shipped or path])]
        known += [(file.path, file) for file in self._others]
        versions = [(name, each) for name, file in known for each in file.versions]
        return [_Candidate(name, traits, each) for name, each in versions if (traits := lineage.traits(each.as_onnx))]


def _is_at(export: File, path: str) -> bool:
    """A freed export that another program has copied there is taken back from that copy."""
    held = export.versions[0].path
    if export.digest and not os.path.exists(held):
        if export.digest != overwritten.digest_of(path, export.data):
            return False
        lineage.copy(path, held)
    return lineage.is_same(path, held, export.data)
