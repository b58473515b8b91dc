"""Apply the redaction of secrets to results, and tell it of those that only the project's own files hold."""

import glob
import os
import re
from typing import TypeVar

from gate import records
from gate.worker import redaction

T = TypeVar("T")

ASSIGNMENT = re.compile(r"""(?m)^\s*(?:export\s+)?([\w.]+)\s*[:?]?=[ \t]*(?:"([^"]*)"|'([^']*)'|(\S*))""")


def redacted(record: T) -> T:
    """A result or a report, with no secret in any of its texts."""
    return records.with_texts(record, redaction.redact)


def learn_from_env_files(*folders: str) -> None:
    """Code that loads a `.env` file has variables that the gate's own environment lacks."""
    for folder in dict.fromkeys(folders):
        for name in glob.glob(".env*", root_dir=folder):
            path = os.path.join(folder, name)
            is_template = name.endswith(("example", "sample", "template"))
            if is_template or not (os.path.isfile(path) and os.access(path, os.R_OK)):
                continue
            with open(path, encoding="utf-8-sig", errors="replace") as file:
                assignments = ASSIGNMENT.findall(file.read())
            redaction.learn({variable: "".join(value) for variable, *value in assignments})
