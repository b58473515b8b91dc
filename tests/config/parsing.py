"""Shorthands for the tests of the config parser."""

import textwrap

import pytest

from gate.config import load
from gate.errors import GateError


def plan(text):
    return load.parse(textwrap.dedent(text).lstrip("\n").encode() if isinstance(text, str) else text, "gate.yaml")


def errors(text):
    with pytest.raises(GateError) as raised:
        plan(text)
    return str(raised.value).splitlines()


def with_keys(*lines):
    """A config of one model, whose first extra key is on line 4."""
    return "models:\n  net:\n    source: net.py:build\n" + "".join(f"    {line}\n" for line in lines)


def model(*lines):
    (only,) = plan(with_keys(*lines)).models
    return only


def error(*lines):
    (only,) = errors(with_keys(*lines))
    return only
