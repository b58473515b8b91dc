"""Install the gate into this interpreter: `python pip_install.py FOLDER`. It runs before anything is installed.

The job's pip settings are for the job's packages. Only those that say where to fetch from hold for the gate's.
"""

import ast
import os
import subprocess
import sys

PIP = [sys.executable, "-I", "-X", "utf8", "-m", "pip"]
FETCHING = {
    *("index-url", "extra-index-url", "no-index", "find-links", "trusted-host", "keyring-provider"),
    *("cert", "client-cert", "proxy", "timeout", "default-timeout", "retries", "cache-dir", "no-cache-dir"),
}
SECTIONS = ("global", "install", ":env:")  # a later one overrides


def fetching_settings() -> dict[str, str]:
    """As variables, from pip's files and variables alike."""
    # These would have `pip config` list one file only, or nothing.
    overrides = {"PIP_USER": "0", "PIP_GLOBAL": "0", "PIP_SITE": "0", "PIP_QUIET": "0", "PIP_PYTHON": sys.executable}
    command = [*PIP, "config", "list"]
    listed = subprocess.run(command, env=os.environ | overrides, stdout=subprocess.PIPE, encoding="utf-8", check=True)
    settings = dict(line.split("=", 1) for line in listed.stdout.splitlines() if "=" in line)
    return {
        f"PIP_{name.upper().replace('-', '_')}": ast.literal_eval(settings[f"{section}.{name}"])
        for section in SECTIONS
        for name in FETCHING
        if f"{section}.{name}" in settings
    }


def main(folder: str) -> int:
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    variables |= {**fetching_settings(), "PIP_CONFIG_FILE": os.devnull}
    command = [*PIP, "install", "--quiet", "--disable-pip-version-check", "--no-compile", folder]
    return subprocess.run(command, env=variables, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
