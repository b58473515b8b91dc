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
# Around a package's path or address: `name[extra] @` before it; extras, markers, options or a fragment after it.
AROUND_LOCATION = re.compile(r"^[\w.-]+\s*(\[[^]]*\])?\s*@\s*|(\[[^]]*\])?(\s*;.*|\s+--.*|#.*)?$")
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


def packages(wanted: Sequence[str], folder: str) -> Iterator[str]:
    """The lines that ask for a package, in nested files too. `content` has refused a file that includes itself."""
    for option, value in (_split(os.path.expandvars(line)) for line in wanted):
        if not option:
            yield value
        elif option in ("-r", "--requirement") and (path := _local(value, folder)):
            yield from packages(_lines(path), os.path.dirname(path))


def _split(line: str) -> tuple[str, str]:
    found = re.fullmatch(r"(--[^\s=]*|-.?)[\s=]*(.*)", line.strip(), re.DOTALL)
    if not found:
        return "", line.strip()
    return found[1], found[2].strip("\"'")


def _content(line: str, beside: str, folder: str, parents: tuple[str, ...]) -> Iterator[str]:
    """As in pip, a nested file lies beside the one that names it, and a package is found from the working folder."""
    option, value = _split(os.path.expandvars(line))
    yield f"{option} {value}"
    if option in FILES and (path := _local(value, beside)):
        real_path = os.path.realpath(path)
        if real_path in parents:
            raise GateError(f"{path} includes itself.")
        for inner in _lines(path):
            for part in _content(inner, os.path.dirname(path), folder, (*parents, real_path)):
                yield f"{value}: {part}"
    elif option in LINKS:
        places = filter(None, (_local(value, beside), _local(value, folder)))
        if path := next(filter(os.path.isdir, places), None):
            archives = [name for name in os.listdir(path) if name.endswith(ARCHIVES)]
            yield _digest(path, archives, by_time=True)  # a wheel that is built again keeps its name
    elif option in EDITABLE or not option:
        is_editable = option in EDITABLE
        location = AROUND_LOCATION.sub("", value)
        if (is_editable or _looks_like_a_path(location)) and (path := _local(location, folder)):
            yield _package(path, is_editable=is_editable)


def _lines(path: str) -> list[str]:
    """Those of a requirements file that say something, with continued lines joined."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise GateError(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    text = text.replace("\\\n", "")
    text = re.sub(r"(?m)(^|\s)#.*", "", text)
    return [line for line in text.splitlines() if line.strip()]


def _looks_like_a_path(location: str) -> bool:
    """A bare word is a name in the index, even where a folder has that name."""
    return location.startswith((".", "~")) or location.endswith(ARCHIVES) or "/" in location or "\\" in location


def _package(path: str, *, is_editable: bool) -> str:
    if not os.path.isdir(path):
        os.stat(path)  # raises for one that is missing
        return _digest(os.path.dirname(path), [os.path.basename(path)])
    if is_editable:  # its code is read in place
        return f"{os.path.realpath(path)} {_digest(path, list(METADATA))}"
    return _digest(path, [name for name in _listing(path) if not LITTER.search(name)])


def _local(where: str, folder: str) -> str | None:
    if where.startswith("file:"):
        where = unquote(re.sub(r"^file:(//(localhost)?)?", "", where))
        where = re.sub(r"^/(?=[A-Za-z]:)", "", where)  # file:///C:/ on Windows
    elif re.match(r"[\w+]{2,}:", where):  # any other URL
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
        relative = f"{relative}/".removeprefix("./")
        if "pyvenv.cfg" in files or LITTER.search(relative):
            folders.clear()
        else:
            found += [relative + name for name in files]
    return found


def _digest(folder: str, names: list[str], *, by_time: bool = False) -> str:
    """`by_time` spares reading a large folder of wheels on every run."""
    digest = hashlib.sha256()
    for name in sorted(set(names)):
        path = os.path.join(folder, name)
        if not os.path.isfile(path):
            continue
        status = os.stat(path)
        modified = status.st_mtime_ns if by_time else 0
        digest.update(os.fsencode(f"\0{name}\0{status.st_size}\0{modified}\0"))
        if by_time:
            continue
        with open(path, "rb") as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
    return LOCAL + digest.hexdigest()
