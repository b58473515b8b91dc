"""Keep the hook in the programs that a command starts, and tell which of them it will be in."""

from __future__ import annotations

import itertools
import os
import re
from typing import Mapping, Sequence

PYTHON = re.compile(r"python[\d.]*(\.exe)?")
SETS_A_VARIABLE = re.compile(r"\w+=")
SKIPS_THE_HOOK = re.compile(r"-[a-zA-VYZ]*[IES][a-zA-Z]*")


def with_hook(env: Mapping[str, str], hook: str) -> dict[str, str]:
    folders = [folder for folder in env.get("PYTHONPATH", "").split(os.pathsep) if folder != hook]
    if folders == [""]:
        folders = []
    return {**env, "PYTHONPATH": os.pathsep.join([hook, *folders])}


def is_followed(words: Sequence[str]) -> bool:
    """Whether it is a Python that imports the hook, which then sees what it reads."""
    if os.path.basename(words[0]) == "env":
        program = list(itertools.dropwhile(SETS_A_VARIABLE.match, words[1:]))
        keeps_our_python = not any(word.startswith("PATH=") for word in words)  # which puts the hook back
        return keeps_our_python and program[:1] in (["python"], ["python3"]) and is_followed(program)
    if PYTHON.fullmatch(os.path.basename(words[0])):
        flags = itertools.takewhile(lambda word: word.startswith("-"), words[1:])
        return not any(map(SKIPS_THE_HOOK.fullmatch, flags))
    try:
        with open(words[0], "rb") as file:
            first_line = os.fsdecode(file.readline(512))
    except OSError:
        return False
    if not first_line.startswith("#!"):
        return False
    interpreter = [word for word in first_line[2:].split() if os.path.basename(word) != "env"]
    return bool(interpreter and PYTHON.fullmatch(os.path.basename(interpreter[0]))) and is_followed(interpreter)
