"""Past a limit the gate exits 2, in a process that has too little memory and CPU time to build what was asked for."""

import subprocess

import pytest

from gate.config import limits
from tests import support
from tests.config.parsing import plan, with_keys

TEN = list(range(10))
BOMB = "x-0: &a0 [x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
WIDE = f"x-a: &a {list(range(1000))}\nx-b: &b [{'*a, ' * 90}]\n"
PAST = {
    "size": ("#" * (limits.CONFIG_BYTES + 1), "limit of 1,048,576 bytes"),
    "nesting": (with_keys("args: " + "[" * 500), "limit of 32 levels"),
    "endless nesting": (with_keys("args: " + "[" * 100_000), "nest"),
    "nesting by aliases": (
        "x-0: &a0 []\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)),
        "limit of 32 levels",
    ),
    "aliases": (BOMB + with_keys("args: {a: *a12}"), "200,000 values"),
    "an alias inside itself": (with_keys("args: &a {a: *a}"), "no finished anchor"),
    "aliases of long text": (f"x-a: &a {'a' * 500_000}\n" + with_keys(f"watch: [{'*a, ' * 50_000}]"), "200,000 values"),
    "matrix": (with_keys("matrix:", *(f"  args.a{n}: {TEN}" for n in range(12))), "5,000 combinations"),
    "matrices together": (
        f"defaults: {{source: a.onnx, matrix: {{seed: {list(range(3000))}}}}}\nmodels: {{a: {{}}, b: {{}}}}",
        "5,000 models",
    ),
    "a matrix of large models": (
        WIDE + with_keys("args: {a: *b}", f"matrix: {{seed: {list(range(4000))}}}"),
        "1,000,000 values",
    ),
    "large defaults": (
        WIDE + "defaults: {source: a.onnx, args: {a: *b}}\nmodels:\n" + "".join(f"  m{n}: {{}}\n" for n in range(4000)),
        "1,000,000 values",
    ),
    "unknown keys": (with_keys(*(f"k{n}: 1" for n in range(60_000))), "and more."),
    "tensor": (with_keys("inputs: {x: [100000, 100000, 100000]}"), "past the limit of 1,073,741,824"),
    "tensor by dims": (with_keys("inputs: {x: [n, 1024]}", "dims: {n: [1, 1e9]}"), "past the limit of 1,073,741,824"),
    "empty tensor": (with_keys("inputs: {x: [0, 1e18, 1e18]}"), "past the limit of 1,073,741,824"),
    "rank": (with_keys(f"inputs: {{x: {[1] * 33}}}"), "at most 32 sizes"),
}


def check_within(project, megabytes, *flags):
    script = f'ulimit -d {megabytes * 1024}; ulimit -t 10; exec "$0" check "$@"'
    return subprocess.run(
        ["sh", "-c", script, support.GATE, *flags], cwd=project.folder, capture_output=True, text=True
    )


@pytest.mark.parametrize("name", PAST)
def test_a_config_past_a_limit_is_refused(project, name):
    text, said = PAST[name]
    project.write("onnx-gate.yaml", text.encode())
    done = check_within(project, 200)
    assert done.returncode == 2
    assert done.stderr.startswith("onnx-gate: onnx-gate.yaml:")
    assert said in done.stderr


def test_an_endless_config_is_refused(project):
    done = check_within(project, 200, "--config", "/dev/zero")
    assert (done.returncode, "larger than the limit" in done.stderr) == (2, True)


def test_huge_inputs_that_a_file_declares_are_refused(project):
    for name, shape in {"fixed": "100000, 100000, 100", "open": "n, 1000000, 1000000", "small": "n, 4"}.items():
        project.write(f"{name}.onnx", support.model(f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Relu(x) }}"))
    models = {name: {"source": f"{name}.onnx"} for name in ("fixed", "open", "small")}
    models["small"]["dims"] = {"n": [2, 10**12]}
    project.write("onnx-gate.yaml", {"models": models})
    done = check_within(project, 1000, "--jobs", "1")
    assert done.returncode == 2
    assert done.stdout.count("past the limit of 1,073,741,824") == 3


def test_the_largest_matrix_is_within_the_limits():
    lines = "inputs: {x: [batch, 3, 224, 224]}", f"matrix: {{seed: {list(range(limits.MODELS))}}}"
    assert len(plan(with_keys(*lines)).models) == limits.MODELS
