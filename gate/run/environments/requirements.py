"""What a list of requirements says, down to the files that it names."""

import contextlib
import hashlib
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from gate.errors import GateError, suggest
from gate.process.needs import child_environment

FILES = {"-r", "--requirement", "-c", "--constraint"}
EDITABLE = {"-e", "--editable"}
LINKS = {"-f", "--find-links"}
INDEX = {"-i", "--index-url", "--extra-index-url", "--no-index", "--trusted-host"}
# Not --target, --user, --python and the like: they would install somewhere that is the user's.
OPTIONS = FILES | EDITABLE | LINKS | INDEX | {"--pre", "--no-deps", "--no-binary", "--only-binary", "--require-hashes"}
ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2")
LOCAL = "sha256 "  # marks the content of a package that is on this machine
METADATA = ("pyproject.toml", "setup.py", "setup.cfg")
# What installing a folder, or running the gate in it, leaves there.
LITTER = re.compile(r"^(build|dist)/|(^|/)(\.[^/]+|__pycache__|[^/]+\.egg-info|onnx-gate-out)/")


def arguments(wanted: Sequence[str]) -> list[str]:
    """For the installer's command line. Raises GateError."""
    found: list[str] = []
    for option, value in map(_split, wanted):
        if option and option not in OPTIONS:
            raise GateError(f"'{option}' cannot be used under 'requirements'.{suggest(option, OPTIONS)}")
        if option and value.startswith("-"):
            raise GateError(f"'{option} {value}' has two options. Give each an entry of its own.")
        found += filter(None, (option, value))
    return found


def content(wanted: Sequence[str], folder: str) -> list[str]:
    """Equal for two lists that install the same, wherever their project lies. Raises GateError."""
    try:
        return sorted(part for line in wanted for part in _content(line, folder, folder, ()))
    except OSError as error:
        raise GateError(
            f"{error.filename} cannot be read: {error.strerror}. Paths are relative to the config."
        ) from None


def _split(line: str) -> tuple[str, str]:
    found = re.fullmatch(r"(--[^\s=]*|-.?)[\s=]*(.*)", line.strip(), re.DOTALL)
    return (found[1], found[2].strip("\"'")) if found else ("", line.strip())


def _content(line: str, beside: str, folder: str, parents: tuple[str, ...]) -> Iterator[str]:
    """As in pip, a nested file lies beside the one that names it, and a package is found from the working folder."""
    option, value = _split(os.path.expandvars(line))
    yield f"{option} {value}"
    if option in FILES and (path := _local(value, beside)):
        if os.path.realpath(path) in parents:
            raise GateError(f"{path} includes itself.")
        with open(path, "rb") as file:
            raw = file.read()
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")
        for inner in re.sub(r"(?m)(^|\s)#.*", "", re.sub(r"\\\r?\n", "", text)).splitlines():
            if inner.strip():
                parts = _content(inner, os.path.dirname(path), folder, (*parents, os.path.realpath(path)))
                yield from (f"{value}: {part}" for part in parts)
    elif option in LINKS:  # a wheel that is built again keeps its name
        places = filter(None, (_local(value, beside), _local(value, folder)))
        if path := next(filter(os.path.isdir, places), None):
            yield _digest(path, [name for name in os.listdir(path) if name.endswith(ARCHIVES)], by_time=True)
    elif option in EDITABLE or not option:
        target = re.sub(r"^[\w.-]+\s*(\[[^]]*\])?\s*@\s*|(\[[^]]*\])?(\s*;.*|\s+--.*|#.*)?$", "", value)
        is_path = (
            bool(option) or target.startswith((".", "~")) or target.endswith(ARCHIVES) or re.search(r"[\\/]", target)
        )
        if is_path and (path := _local(target, folder)):
            if not os.path.isdir(path):
                os.stat(path)
                yield _digest(os.path.dirname(path), [os.path.basename(path)])
            elif option:  # its code is read in place
                yield f"{os.path.realpath(path)} {_digest(path, list(METADATA))}"
            else:
                yield _digest(path, [name for name in _listing(path) if not LITTER.search(name)])


def _local(where: str, folder: str) -> str | None:
    if where.startswith("file:"):
        where = re.sub(r"^/(?=[A-Za-z]:)", "", unquote(re.sub(r"^file:(//(localhost)?)?", "", where)))
    elif re.match(r"[\w+]{2,}:", where):
        return None
    return os.path.normpath(os.path.join(folder, os.path.expanduser(where)))


def _listing(folder: str) -> list[str]:
    """Git knows best what belongs to a package."""
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        listed = subprocess.run(command, cwd=folder, env=child_environment(), capture_output=True, check=True).stdout
        if names := [os.fsdecode(name).rstrip("/") for name in listed.split(b"\0") if name]:
            submodules = [name for name in names if os.path.exists(os.path.join(folder, name, ".git"))]
            return names + [f"{name}/{inner}" for name in submodules for inner in _listing(os.path.join(folder, name))]
    found = []
    for parent, folders, files in os.walk(folder):
        relative = os.path.relpath(parent, folder).replace(os.sep, "/")
        relative = "" if relative == "." else f"{relative}/"
        if "pyvenv.cfg" in files or LITTER.search(relative):
            folders.clear()
        else:
            found += [relative + name for name in files]
    return found


def _digest(folder: str, names: list[str], *, by_time: bool = False) -> str:
    digest = hashlib.sha256()
    for name in sorted(set(names)):
        if os.path.isfile(path := os.path.join(folder, name)):
            status = os.stat(path)
            digest.update(os.fsencode(f"\0{name}\0{status.st_size}\0{status.st_mtime_ns * by_time}\0"))
            with open(path, "rb") as file:
                while not by_time and (chunk := file.read(1 << 20)):
                    digest.update(chunk)
    return LOCAL + digest.hexdigest()
