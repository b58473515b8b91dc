"""Text from models, configs and reports, made safe to print."""

import re

from gate.worker.redaction import redact

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def one_line(text: str) -> str:
    """One line with no secret, that can neither drive a terminal nor, in a job's log, be read as a workflow command."""
    text = CONTROL.sub(" ", redact(text))
    text = re.sub(r"^(\s*):(?=:)", r"\1: ", text)  # ::command::
    return text.replace("##[", "## [")  # the runner's older form of a command
