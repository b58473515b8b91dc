#!/usr/bin/env bash
# Installs the action's own copy of the gate into a private venv, with the first of the given Pythons that can.
# Sets the step's output `python` to a program that starts the venv's interpreter, or exits 1.
set -u
venv="$RUNNER_TEMP/onnx-gate/venv"

interpreter() {
  if [ -f "$venv/Scripts/python.exe" ]; then echo "$venv/Scripts/python.exe"; else echo "$venv/bin/python"; fi
}

# In a container job, setup-python's interpreter is not where it was built for, and needs to be shown its library.
library_path_for() {
  local own
  own="$(dirname "$1")/../lib"
  if ! "$1" -I -c '' 2>/dev/null && [ -d "$own" ]; then echo "${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$own"; fi
}

# -I keeps the job's PYTHONPATH and the repository's own modules away from venv and pip.
install_with() (
  libraries="$(library_path_for "$1")"
  if [ -n "$libraries" ]; then export LD_LIBRARY_PATH="$libraries"; fi
  "$1" -I -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null || exit 1
  "$1" -I -m venv --clear "$venv" || exit 1
  "$(interpreter)" -I "$GITHUB_ACTION_PATH/gate/github/pip_install.py" "$GITHUB_ACTION_PATH" || exit 1
  if [ -n "$libraries" ]; then
    printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "$libraries" "$(interpreter)" >"$venv/start"
    chmod +x "$venv/start"
  fi
  printf '%s' "$GITHUB_ACTION_PATH" >"$venv/source"
)

for python in "$@"; do
  # A job may use the action more than once.
  if [ "$(cat "$venv/source" 2>/dev/null)" = "$GITHUB_ACTION_PATH" ] || install_with "$python"; then
    if [ -f "$venv/start" ]; then echo "python=$venv/start"; else echo "python=$(interpreter)"; fi >>"$GITHUB_OUTPUT"
    exit 0
  fi
done
echo "onnx-gate: could not be installed with: $*" >&2
exit 1
