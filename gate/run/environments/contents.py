"""Whether a new environment holds what was asked for. An installer's own settings can swap a version unasked."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from importlib import metadata

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from gate.errors import GateError
from gate.process.interpreters import Interpreter
from gate.run.environments import requirements


def verify(interpreter: Interpreter, wanted: Sequence[str], folder: str) -> None:
    """Raises GateError."""
    distributions = metadata.distributions(path=list(interpreter.search_path))
    installed = {canonicalize_name(each.name): each.version for each in distributions}
    for requirement in _applicable(interpreter, requirements.packages(wanted, folder)):
        version = installed.get(canonicalize_name(requirement.name))
        if version is None or not requirement.specifier.contains(version, prereleases=True):
            raise GateError(
                f"'{requirement}' was asked for, but the installer left {version or 'it out'}. "
                "Look for an override in uv's or pip's settings, such as override-dependencies."
            )


def _applicable(interpreter: Interpreter, lines: Iterator[str]) -> Iterator[Requirement]:
    numbers = list(map(str, interpreter.version))
    python = {"python_version": ".".join(numbers[:2]), "python_full_version": ".".join(numbers)}
    for line in lines:
        with contextlib.suppress(InvalidRequirement):  # a path or an address, which names no version
            requirement = Requirement(re.sub(r"\s--.*", "", line))
            is_archive = requirement.name.endswith(requirements.ARCHIVES)
            if not is_archive and (requirement.marker is None or requirement.marker.evaluate(python)):
                yield requirement
