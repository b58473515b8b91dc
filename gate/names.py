"""Names from configs and models, made safe to use as one part of a path."""

import hashlib
import re

RESERVED = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)")  # on Windows


def file_name(name: str) -> str:
    """A name that had to change gets a hash, so that two names never share a folder."""
    safe = re.sub(r"[^\w.,=+\[\]-]+", "_", name).strip("._")[:60]
    if safe == name and safe and not RESERVED.match(name):
        return name
    stem = safe.replace(".", "_") or "x"
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
    return f"{stem}-{digest[:8]}"
