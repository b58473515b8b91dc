"""Rewrites what is derived from the code: the JSON Schema, and the marked tables of config.md and ci.md.

Run `python docs/generate.py` after changing a config key, a flag or one of the action's inputs.
"""

import argparse
import importlib
import re
from collections.abc import Iterable
from pathlib import Path

import yaml

from gate.commands import check, reports
from gate.config import schema

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r"(<!-- generated: (\w+) ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
SHARED_FLAGS = {"reports": reports.configure, "running": check.configure_running}


def table(header: str, rows: Iterable[tuple[str, str]]) -> str:
    lines = (f"| `{name}` | {about} |\n" for name, about in rows)
    return f"| {header} | Meaning |\n|---|---|\n{''.join(lines)}"


def key_table(name: str) -> str:
    return table("Key", ((key, about) for key, (_, about) in schema.key_tables()[name].items()))


def flags(name: str) -> dict[str, str]:
    parser = argparse.ArgumentParser(add_help=False)
    SHARED_FLAGS.get(name, lambda parser: importlib.import_module(f"gate.commands.{name}").configure(parser))(parser)
    return {spelling(each): each.help for each in parser._actions}


def spelling(argument: argparse.Action) -> str:
    value = argument.metavar or "\\|".join(argument.choices or ()) or ("" if argument.nargs == 0 else "N")
    return " ".join(filter(None, (*argument.option_strings[:1], value)))


def flag_table(name: str) -> str:
    """Without the flags that commands share, which have tables of their own."""
    shared = {"reports": {}, "running": flags("reports")}.get(name, flags("running"))
    return table("Argument", ((flag, about) for flag, about in flags(name).items() if flag not in shared))


def action_table(section: str) -> str:
    entries = yaml.safe_load((ROOT / "action.yml").read_text("utf-8"))[section]
    rows = (
        (name, entry["description"] + (f" Default `{entry['default']}`." if entry.get("default") else ""))
        for name, entry in entries.items()
    )
    return table(section.capitalize()[:-1], rows)


def generated() -> dict[Path, str]:
    makers = {"keys": key_table, "flags": flag_table, "action": action_table}
    files = {ROOT / "gate" / "config" / "schema.json": schema.render()}
    for page in (ROOT / "docs" / "config.md", ROOT / "docs" / "ci.md"):
        files[page] = BLOCK.sub(lambda m: m[1] + makers[m[2]](m[3]) + m[4], page.read_text("utf-8"))
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, "utf-8", newline="\n")
