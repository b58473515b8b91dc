import pytest

from tests.cache.cases import cached
from tests.frameworks.support import blamed, check_with_example
from tests.support import messages

pytestmark = pytest.mark.converters

MODELS = """
import jax, jax.numpy as jnp, numpy as np

def recurrent():
    weight = jnp.asarray(np.random.standard_normal((4, 4)), jnp.float32)

    @jax.jit
    def forward(x):
        last, states = jax.lax.scan(lambda state, row: (jnp.tanh(state @ weight + row),) * 2, jnp.zeros(4), x)
        return {"states": states, "last": jax.lax.cond(last.sum() > 0, jnp.sin, jnp.exp, last)}

    return forward

def twice(slope=0.1):
    def forward(x):
        x = jnp.where(x > 0, x, x * 0.5)
        x = jnp.sin(x)
        x = jnp.where(x > 0, x, x * slope)
        return jnp.exp(x)
    return forward

def other_slope(model, sample, path):
    import jax2onnx
    return jax2onnx.to_onnx(twice(0.11), [(3, 4)])

def wide():
    x = np.random.standard_normal((3, 4))
    return [{"x": x}, {"x": -x}]

def branching():
    def forward(x):
        if x.sum() > 0:
            return x + 1
        return x
    return forward

def of_numpy(): return lambda x: np.tanh(np.asarray(x))
"""


@pytest.fixture(scope="module")
def outcome(shared_project):
    shared_project.write("nets.py", MODELS)
    models = {name: {"source": f"nets.py:{name}", "inputs": {"x": [3, 4]}} for name in ("branching", "of_numpy")}
    models["recurrent"] = {"source": "nets.py:recurrent", "samples": "nets.py:wide"}
    models["twice"] = {"source": "nets.py:twice", "inputs": {"x": [3, 4]}, "export": {"call": "nets.py:other_slope"}}
    models["float64"] = {"source": "nets.py:twice", "inputs": {"x": {"shape": [3], "dtype": "float64"}}}
    return check_with_example(shared_project, "jax", models)


@pytest.mark.parametrize("name", ["classifier", "recurrent"])
def test_a_correct_export_passes_with_a_line_for_each_op(outcome, name):
    result = outcome[name]
    assert result["status"] == "pass", messages(result)
    assert result["coverage"] >= 0.9
    assert all(source["line"] for op in result["ops"] for source in op["sources"])


def test_a_module_in_training_mode_gets_a_note(outcome):
    assert "training mode" in outcome["classifier"]["notes"][0]


@pytest.mark.parametrize(
    ("name", "code"), [("thumbnail", "jax.image.resize"), ("twice", "x * slope"), ("branching", "if x.sum() > 0:")]
)
def test_a_fault_names_its_line(outcome, name, code):
    assert code in blamed(outcome[name])[1]


@pytest.mark.parametrize(("name", "words"), [("of_numpy", "plain callable"), ("float64", "JAX takes as float32")])
def test_what_jax2onnx_cannot_be_given_is_no_verdict(outcome, name, words):
    assert outcome[name]["status"] == "error"
    assert words in messages(outcome[name])


def test_a_verdict_is_cached(outcome, shared_project):
    again = shared_project.check(None, "-v", "--model", "classifier")
    assert cached(again) == {"classifier"}, again.stderr
