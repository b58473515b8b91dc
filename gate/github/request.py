"""The action's inputs, and the command line and cache keys that follow from them."""

import glob
import os
import platform
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from gate import records
from gate.config import load
from gate.errors import GateError
from gate.github import transit
from gate.github.comment import WHEN
from gate.model.plan import Search

INPUTS = (
    "working_directory",
    "config",
    "models",
    "project_python",
    "shard",
    "search",
    "merge",
    "cache",
    "cache_weights",
    "baseline",
    "allow_breaking",
    "fix",
    "comment",
    "comment_id",
    "matrix",
)
SWITCHES = ("cache", "cache_weights", "allow_breaking", "fix")
# In these, the workspace is the branch's own head. Under others, such as issue_comment, it may be anyone's.
EVENTS_OF_A_BRANCH = ("push", "schedule", "workflow_dispatch")
NAME = re.compile(r"(?:\[(?:[^][]|\[[^][]*\])*\]|[^\s,])+")  # the name of a variant has commas inside its brackets


@dataclass(frozen=True)
class Request:
    """One use of the action. Inputs are as they were typed; `problem` says what is wrong with them."""

    home: str  # private to the action
    results: str  # private to this use
    workspace: str
    working_directory: str = "."
    config: str = ""
    models: str = ""
    project_python: str = ""
    shard: str = ""
    search: str = ""
    merge: str = ""
    cache: str = "true"
    cache_weights: str = "false"
    baseline: str = "auto"
    allow_breaking: str = "false"
    fix: str = "false"
    comment: str = "always"
    comment_id: str = ""
    matrix: str = ""
    environments: str = ""
    base_branch: str = ""  # of a pull request
    base_commit: str = ""  # the commit of that branch that it was applied to, where that is known
    own_branch: str = ""  # where the run is of a branch

    @classmethod
    def read(cls, variables: Mapping[str, str], home: str, results: str) -> "Request":
        inputs = {}
        for name in INPUTS:
            text = variables.get(f"GATE_{name.upper()}", "")
            if text.strip():
                # A line break in `models`, even at its end, makes it one name a line.
                inputs[name] = text if name == "models" else text.strip()
        ref = variables.get("GITHUB_REF", "")
        if variables.get("GITHUB_EVENT_NAME") in EVENTS_OF_A_BRANCH and ref.startswith("refs/heads/"):
            inputs["own_branch"] = ref.removeprefix("refs/heads/")
        return cls(
            home,
            results,
            os.getcwd(),
            environments=variables.get("ONNX_GATE_ENVIRONMENTS") or os.path.join(home, "environments"),
            base_branch=variables.get("GITHUB_BASE_REF", ""),
            **inputs,
        )

    @property
    def folder(self) -> str:
        return os.path.normpath(os.path.join(self.workspace, self.working_directory))

    @property
    def problem(self) -> str | None:
        if not os.path.isdir(self.folder):
            return f"the input working-directory names no folder: {self.folder}. Is the repository checked out?"
        if self.comment not in WHEN:
            return f"the input comment must be one of {', '.join(WHEN)}, but is '{self.comment}'."
        for name in SWITCHES:
            if (typed := getattr(self, name)).lower() not in ("true", "false"):
                return f"the input {name.replace('_', '-')} must be true or false, but is '{typed}'."
        if self.search and self.search not in get_args(Search):
            return f"the input search must be one of {', '.join(get_args(Search))}, but is '{self.search}'."
        if self.merge and (self.shard or self.models):
            return "the input merge joins finished reports, so it does not go with shard or models."
        return None

    @property
    def caches(self) -> bool:
        return self.cache.lower() == "true" and not self.merge and not self.problem

    @property
    def out(self) -> str:
        return os.path.join(self.results, "out")

    @property
    def report(self) -> str:
        """The shards' reports can be downloaded into one folder."""
        if numbers := re.findall("[0-9]{1,6}", self.shard)[:2]:
            return os.path.join(self.results, f"report-{'-of-'.join(numbers)}.json")
        return os.path.join(self.results, "report.json")

    @property
    def verdicts(self) -> str:
        """Jobs that run side by side each have a cache, or the last to finish would displace the others'."""
        scope = _digest(self.working_directory, self.config, self.models, self.project_python, self.shard, self.matrix)
        return os.path.join(self.home, f"verdicts-{scope}")

    @property
    def finds_baseline(self) -> bool:
        """A shard does not: a new model deals the others out anew, so only merged reports can be compared."""
        return self.baseline == "auto" and not self.shard and not self.problem

    @property
    def kept_report(self) -> str:
        """Where a branch's report is saved from, and restored to in its pull requests."""
        where = (self.working_directory, self.config, self.models, self.project_python, self.merge)
        scope = _digest(*where, self.matrix, self.comment_id)
        return os.path.join(self.home, f"baseline-{scope}", "base-branch.json")

    def baseline_prefix(self, commit: str) -> str:
        """What the keys of that commit's reports start with. A re-run saves another."""
        scope = os.path.basename(os.path.dirname(self.kept_report))
        return f"onnx-gate-{sys.platform}-{scope}-{commit}-"

    @property
    def merged_reports(self) -> list[str]:
        """The paths that the input `merge` names."""
        patterns = _lines(self.merge)
        names = [name for pattern in patterns for name in glob.glob(pattern, root_dir=self.folder, recursive=True)]
        return [os.path.join(self.folder, name) for name in names]

    def _comparing_flags(self) -> list[str]:
        flags = []
        if self.baseline not in ("auto", "none"):
            flags.append(f"--baseline={self.baseline}")
        elif self.finds_baseline and self.base_commit and os.path.exists(self.kept_report):
            flags.append(f"--baseline={self.kept_report}")
        if self.allow_breaking.lower() == "true":
            flags.append("--allow-breaking")
        return flags

    def _caching_flags(self) -> list[str]:
        if not self.caches:
            return ["--no-cache"]
        if self.cache_weights.lower() == "true":
            return [f"--cache-dir={self.verdicts}"]
        return [f"--cache-dir={self.verdicts}", "--cache-verdicts-only"]

    def command(self) -> list[str]:
        reports = [f"--json={self.report}", f"--html={os.path.join(self.out, 'report.html')}"]
        reports += self._comparing_flags()
        if self.merge:
            return ["merge", *reports, "--", *_lines(self.merge)]
        flags = {"config": self.config, "python": self.project_python, "shard": self.shard, "out": self.out}
        flags["search"] = self.search
        return [
            "check",
            *(f"--{flag}={value}" for flag, value in flags.items() if value),
            *(f"--model={name}" for name in _model_names(self.models)),
            *self._caching_flags(),
            *reports,
        ]

    def fix_command(self, failed: Sequence[str]) -> list[str]:
        """A shard has only the models that have failed in it tried."""
        flags = {"config": self.config, "python": self.project_python}
        names = failed if self.shard else _model_names(self.models)
        words = ["fix", *(f"--{flag}={value}" for flag, value in flags.items() if value)]
        return [*words, *(f"--model={name}" for name in names)]

    def cache_scopes(self) -> dict[str, tuple[str, str]]:
        """For each of the caches in use, its folder and what all of its keys start with."""
        if not self.caches:
            return {}
        machine = f"onnx-gate-{sys.platform}-{platform.machine()}"
        scopes = {"verdicts": (transit.path_of(self.verdicts), f"{machine}-{os.path.basename(self.verdicts)}-")}
        try:
            plan = load.load(self._config_path())
        except GateError:  # the check reports it
            return {}
        if built := sorted(repr(each) for each in plan.environments.values() if each.requirements is not None):
            scope = _digest(*built, os.path.basename(self.verdicts))
            scopes["environments"] = self.environments, f"{machine}-environments-{scope}-"
        return scopes

    def _config_path(self) -> str:
        if self.config:
            return os.path.join(self.folder, self.config)
        return load.find(self.folder)


def _model_names(text: str) -> list[str]:
    if "\n" in text:
        return _lines(text)
    return NAME.findall(text)


def _digest(*parts: str) -> str:
    return records.digest(parts)[:16]


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]
