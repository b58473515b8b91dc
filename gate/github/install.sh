#!/usr/bin/env bash
# Installs the action's own copy of the gate into a private venv, with the first of the given Pythons that can.
# Sets the step's output `python` to the venv's interpreter, or exits 1.
set -u
venv="$RUNNER_TEMP/onnx-gate/venv"

# -I keeps the job's PYTHONPATH and the repository's own modules away from venv and pip.
install_with() {
  "$1" -I -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null &&
    "$1" -I -m venv --clear "$venv" &&
    "$(interpreter)" -I -m pip install --quiet --disable-pip-version-check --no-compile --no-user "$GITHUB_ACTION_PATH" &&
    printf '%s' "$GITHUB_ACTION_PATH" >"$venv/source"
}

interpreter() {
  if [ -f "$venv/Scripts/python.exe" ]; then echo "$venv/Scripts/python.exe"; else echo "$venv/bin/python"; fi
}

for python in "$@"; do
  # A job may use the action more than once.
  if [ "$(cat "$venv/source" 2>/dev/null)" = "$GITHUB_ACTION_PATH" ] || install_with "$python"; then
    echo "python=$(interpreter)" >>"$GITHUB_OUTPUT"
    exit 0
  fi
done
echo "onnx-gate: could not be installed with: $*" >&2
exit 1
