PYTHON ?= python3

.PHONY: demo test test-quick test-slow test-converters lint bytecode

# Exit status 1 is what the example should give: one of its two models has a fault on purpose.
demo: .venv-demo/ready
	@.venv-demo/bin/onnx-gate check --config examples/quickstart/onnx-gate.yaml --no-cache; test $$? -eq 1

test: bytecode
	.venv/bin/pytest -n 2 --dist loadfile -m "not slow and not converters"

test-slow: bytecode
	.venv/bin/pytest -n 2 --dist loadfile -m "slow and not converters"

# The tests that start no child process, and need no framework.
test-quick: .venv-quick/ready
	.venv-quick/bin/pytest @tests/quick.txt

# The first run builds an environment for each framework and runtime. Relay needs a Python 3.10 on the machine.
test-converters: bytecode
	.venv/bin/pytest -n 2 --dist loadfile -m converters

# The gate's child processes write none, so each of the tests' thousands would compile its modules anew.
bytecode: .venv/ready
	.venv/bin/python -m compileall -q gate

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports
	.venv/bin/mypy

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install --quiet --editable .
	touch $@

.venv-quick/ready: pyproject.toml tests/quick-requirements.txt
	$(PYTHON) -m venv .venv-quick
	.venv-quick/bin/python -m pip install --quiet --requirement tests/quick-requirements.txt --editable .
	touch $@

.venv/ready: pyproject.toml tests/requirements.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --requirement tests/requirements.txt --editable .
	touch $@
