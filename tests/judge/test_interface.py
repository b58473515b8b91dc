"""Outputs, inputs and samples are never paired against their names, and no input is lost unnoticed."""

import pytest

from gate.worker.pairing import pair_names
from tests.support import failed_nodes, failed_ops, messages, mlp, model, stages

NETS = """
    import onnx
    import torch
    from torch import nn

    class Heads(nn.Module):
        def __init__(self):
            super().__init__()
            self.left, self.right, self.top = nn.Linear(5, 3), nn.Linear(5, 3), nn.Linear(5, 2)

        def forward(self, x):
            return {"policy": self.left(x), "advantage": self.right(x), "value": self.top(x)}

    class Blend(nn.Module):
        def __init__(self):
            super().__init__()
            self.near, self.far = nn.Linear(5, 5), nn.Linear(5, 5)

        def forward(self, image, depth):
            return self.near(image).tanh() + self.far(depth).relu()

    class Lookup(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(9, 5)

        def forward(self, image, depth):
            return image + self.table(depth)

    class Gain(nn.Module):
        def forward(self, image, depth):
            if depth.min() > 0:
                return image.sin()
            return image.cos()

    class Open(nn.Module):
        def forward(self, image, depth=None, **kwargs):
            return image.sin()

    def write(model, arguments, path, **names):
        torch.onnx.export(model, tuple(arguments), path, dynamo=False, **names)

    def named(*names, reverse=False):
        def export(model, sample, path):
            write(model, sample.values(), path, output_names=list(names))
            file = onnx.load(path)
            if reverse:
                file.graph.output.reverse()
            return file
        return export

    swapped = named("advantage", "policy", "value")
    backwards = named("policy", "advantage", "value", reverse=True)
    one_renamed = named("pi", "advantage", "value", reverse=True)
    two_renamed = named("pi", "adv", "value", reverse=True)
    from_one = named("output_1", "output_2", "output_3")

    def names_swapped(model, sample, path):
        write(model, [sample["image"], sample["depth"]], path, input_names=["depth", "image"])

    def arguments_swapped(model, sample, path):
        write(model, [sample["image"], sample["depth"]], path, input_names=list(sample))

    def misspelt_option(model, sample, path):
        write(model, sample.values(), path, opset=17)

    def one_misnamed():
        return {"depth": torch.randint(9, (2,)), "picture": torch.randn(2, 5)}

    def in_any_order():
        first = {"a": torch.randn(2, 5), "b": torch.tensor([1, 7])}
        return [first, {"b": torch.tensor([0, 3]), "a": torch.randn(2, 5)}]
"""
X = {"x": [2, 5]}
BOTH = {"image": [2, 5], "depth": [2, 5]}
INDEX = {"shape": [2], "dtype": "int64", "range": [0, 8]}
TRACED = {"exporter": "torchscript"}


def net(name, inputs, call=None, **keys):
    export = {"call": f"nets.py:{call}"} if call else TRACED
    return {"source": f"nets.py:{name}", "inputs": inputs, "export": export, **keys}


def graph(body, inputs="a, b", outputs="low, high"):
    typed = [", ".join(f"float[2, 3] {name}" for name in names.split(", ")) for names in (inputs, outputs)]
    return model(f"g ({typed[0]}) => ({typed[1]}) {{ {body} }}")


def without_import():
    built = mlp()
    built.opset_import[0].domain = "ai.onnx.ml"
    built.opset_import[0].version = 3
    return built


BODY = "low = Sub(a, b) high = Exp(a)"
FILES = {
    "source": graph(BODY),
    "reordered": graph(BODY, "b, a", "high, low"),
    "renamed": graph("low = Sub(c, b) high = Exp(c)", "b, c"),
    "crossed": graph("high = Sub(a, b) low = Exp(a)", outputs="high, low"),
    "operands": graph("low = Sub(b, a) high = Exp(low)"),
    "difference": graph("low = Sub(a, b) high = Exp(low)"),
    "deaf": graph("low = Identity(a) high = Exp(a)"),
    "mlp": mlp(),
    "no-import": without_import(),
}
RIGHT = {
    "keys-backwards": net("Heads", X, "backwards"),
    "one-output-renamed": net("Heads", X, "one_renamed"),
    "numbered-from-one": net("Heads", X, "from_one"),
    "own-export": net("Heads", X, tolerance={"outputs": {"output_2": {"atol": 1e-3}}}),
    "config-in-another-order": net("Heads", X, "backwards", outputs=["value", "policy", "advantage"]),
    "one-sample-misnamed": net("Lookup", {"image": [2, 5], "depth": INDEX}, samples="nets.py:one_misnamed"),
    "one-input-misnamed": net("Lookup", {"depth": INDEX, "picture": [2, 5]}),
    "samples-in-any-order": {"source": "nets.py:Lookup", "samples": "nets.py:in_any_order", "export": TRACED},
    "unused": net("Open", BOTH),
    "lost-in-kwargs": net("Open", {"image": [2, 5], "deep": [2, 5]}),
    "constant-in-its-range": net("Gain", {"image": [2, 5], "depth": {"shape": [2], "range": [1, 2]}}),
    "reordered": {"source": "source.onnx", "exported": "reordered.onnx"},
    "renamed": {"source": "source.onnx", "exported": "renamed.onnx"},
}
# Each with what its one finding says.
WRONG = {
    "keys-swapped": (net("Heads", X, "swapped"), "its 'policy' holds the original's advantage"),
    "config-swapped-too": (net("Heads", X, "swapped", outputs=["advantage", "policy", "value"]), "outputs swapped"),
    "crossed": ({"source": "source.onnx", "exported": "crossed.onnx"}, "its 'low' holds the original's high"),
    "input-names-swapped": (net("Blend", BOTH, "names_swapped"), "its 'depth' takes the original's image"),
    "types-swapped": (net("Lookup", {"image": [2, 5], "depth": INDEX}, "names_swapped"), "inputs swapped"),
    "listed-backwards": (net("Blend", {"depth": [2, 5], "image": [2, 5]}, "arguments_swapped"), "inputs swapped"),
    "frozen-input": (net("Gain", {"image": [2, 5], "depth": {"shape": [2], "value": 1}}), "lacks the input 'depth'"),
    "no-import": ({"source": "mlp.onnx", "exported": "no-import.onnx"}, "no opset import for the domain 'ai.onnx'"),
    "wrong-option": (net("Heads", X, "misspelt_option"), "Correct that argument in nets.py:misspelt_option"),
}
OTHERS = {
    "lost-and-dynamic": net("Open", {"image": ["batch", 5], "deep": ["batch", 5]}) | {"export": {}},
    "two-outputs-renamed": net("Heads", X, "two_renamed"),
    "operands": {"source": "difference.onnx", "exported": "operands.onnx"},
    "deaf": {"source": "source.onnx", "exported": "deaf.onnx", "inputs": {"b": {"shape": [2, 3], "value": 0}}},
}


@pytest.fixture(scope="module")
def outcome(shared_project):
    shared_project.write("nets.py", NETS)
    for name, built in FILES.items():
        shared_project.write(f"{name}.onnx", built)
    return shared_project.check(RIGHT | {name: keys for name, (keys, _) in WRONG.items()} | OTHERS)


@pytest.mark.parametrize("name", RIGHT)
def test_right_names_pass_in_any_order(outcome, name):
    assert outcome[name]["status"] == "pass", messages(outcome[name])


@pytest.mark.parametrize("name", WRONG)
def test_a_fault_of_the_interface_is_one_finding_and_no_ops(outcome, name):
    (finding,) = outcome[name]["findings"]
    assert WRONG[name][1] in finding["message"]
    assert (outcome[name]["status"], failed_ops(outcome[name])) == ("fail", [])


def test_a_dicts_keys_do_not_rename_the_outputs_in_a_report(outcome):
    assert [output["name"] for output in outcome["keys-backwards"]["outputs"]] == ["output_0", "output_1", "output_2"]


def test_outputs_that_cannot_be_told_apart_have_no_verdict(outcome):
    assert (outcome["two-outputs-renamed"]["status"], stages(outcome["two-outputs-renamed"])) == ("error", ["outputs"])


def test_swapped_operands_are_the_fault_of_their_op(outcome):
    assert failed_nodes(outcome["operands"]) == [["low"]]


def test_an_input_that_no_node_reads_is_as_good_as_lacking(outcome):
    assert "never reads the input 'b'" in messages(outcome["deaf"])


def test_an_input_that_the_original_never_reads_is_named(outcome):
    assert any("'deep'" in note and "**kwargs" in note for note in outcome["lost-in-kwargs"]["notes"])
    assert "never reads the input 'deep': it is lost in **kwargs" in messages(outcome["lost-and-dynamic"])
    assert not any("never reads" in note for note in outcome["frozen-input"]["notes"])


@pytest.mark.parametrize(
    ("wanted", "given", "paired"),
    [("ab", "cba", "ab"), ("ab", "xy", "xy"), ("abc", "axy", "axy"), ("ab", "bx", "xb"), ("abc", "xya", None)],
)
def test_equal_names_always_pair(wanted, given, paired):
    assert pair_names(wanted, given) == (paired and dict(zip(wanted, paired, strict=True)))
