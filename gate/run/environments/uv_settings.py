"""Where a project's uv settings say to fetch packages from, as flags of `uv pip install`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gate.errors import GateError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

LOCATIONS = ("index-url", "extra-index-url", "find-links")
OTHERS = ("no-index", "index-strategy", "keyring-provider", "allow-insecure-host", "native-tls", "offline")


def fetching_flags(folder: str) -> list[str]:
    """From the nearest settings that have any, in `folder` or above it. Raises GateError."""
    for parent in (Path(folder), *Path(folder).parents):
        settings = _read(parent / "uv.toml") or _read(parent / "pyproject.toml").get("tool", {}).get("uv", {})
        if flags := list(_flags(settings | settings.get("pip", {}), parent)):
            return flags
    return []


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    try:
        return dict(tomllib.loads(path.read_text("utf-8-sig")))
    except ValueError as error:
        raise GateError(f"{path}, which may name an index, cannot be read: {error}.") from None


def _flags(settings: dict[str, Any], folder: Path) -> Iterator[str]:
    for index in settings.get("index", ()):
        if index.get("explicit"):  # only for the packages that the project's own sources name
            continue
        location = _located(index.get("url", ""), folder)
        if index.get("format") == "flat":
            yield f"--find-links={location}"
            continue
        flag = "--default-index" if index.get("default") else "--index"
        name = f"{index['name']}=" if "name" in index else ""  # by which uv finds its credentials
        yield f"{flag}={name}{location}"
    for key in (*LOCATIONS, *OTHERS):
        value = settings.get(key)
        for each in value if isinstance(value, list) else [value]:
            if each is True:
                yield f"--{key}"
            elif each and key in LOCATIONS:
                yield f"--{key}={_located(each, folder)}"
            elif each:
                yield f"--{key}={each}"


def _located(location: str, folder: Path) -> str:
    return location if "://" in location else str(folder / location)
