"""Which files a `samples` pattern names, and what to say where they are images or audio."""

import glob
import os
from collections.abc import Sequence

IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff", ".gif")
AUDIO = (".wav", ".flac", ".mp3", ".ogg", ".m4a")
FUNCTION = """{what}, and only your own code knows how they become an input. Set `samples: data.py:samples`, with:
  import glob, numpy as np, {library}
  def samples():
      return [{array} for path in sorted(glob.glob({pattern!r}))]
Put in the preprocessing that your app does"""
AN_IMAGE = 'np.float32(PIL.Image.open(path).convert("RGB").resize((224, 224))).transpose(2, 0, 1)[None] / 255'
A_SOUND = 'soundfile.read(path, dtype="float32")[0][None]'


def matching(pattern: str, folder: str) -> list[str]:
    """Sorted, and relative to `folder` if the pattern is."""
    if os.path.exists(os.path.join(folder, pattern)):  # its name may hold brackets
        return [pattern]
    return sorted(glob.glob(pattern, root_dir=folder, recursive=True))


def suffixes(pattern: str, folder: str) -> set[str]:
    """Of the files that it names, and of those in the folders that it names."""
    names = []
    for name in matching(pattern, folder):
        path = os.path.join(folder, name)
        names += os.listdir(path) if os.path.isdir(path) else [name]
    return {os.path.splitext(name)[1].lower() for name in names}


def for_media(names: Sequence[str], pattern: str) -> str | None:
    """What these files are, and the few lines of a function that reads them. None for other files."""
    for name in names:
        suffix = os.path.splitext(name)[1]
        own = pattern if pattern.endswith(suffix) else f"{os.path.dirname(name) or '.'}/*{suffix}"
        if suffix.lower() in IMAGES:
            return FUNCTION.format(what="images", library="PIL.Image", array=AN_IMAGE, pattern=own)
        if suffix.lower() in AUDIO:
            return FUNCTION.format(what="audio", library="soundfile", array=A_SOUND, pattern=own)
    return None
