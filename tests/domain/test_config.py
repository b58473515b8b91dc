"""What the config says of the domain comes first, beside a command too."""

import pytest

from tests.support import messages

SCRIPT = """
    import sys

    import torch

    class Net(torch.nn.Module):
        def forward(self, image, attention_mask):
            first = 0 if torch.onnx.is_in_onnx_export() else attention_mask.argmax(1)
            image = image / 255 if image.max() > 1 else image
            return image[torch.arange(image.shape[0]), first].sin() * attention_mask.sum(1, keepdim=True)

    axes = {name: {0: "batch", 1: "length"} for name in ("x", "mask")}
    example = torch.rand(2, 5, 4), torch.ones(2, 5, dtype=torch.int64)
    path = sys.argv[1] + "/net.onnx"
    torch.onnx.export(Net(), example, path, dynamo=False, input_names=list(axes), dynamic_axes=axes)
"""
MODELS = """
    import torch

    class Photos(torch.nn.Conv2d):
        pretrained_cfg = None

    def photos():
        net = Photos(3, 2, 3, 2).eval()
        net.pretrained_cfg = {"input_size": (3, 96, 96)}
        return net

    class Cropped(torch.nn.Module):
        def forward(self, x):
            return x.sin() * (2 if torch.onnx.is_in_onnx_export() else 1) / (1 + x.shape[2] * x.shape[3])

    def cropped():
        return Cropped()

    def sound():
        return torch.nn.Conv1d(1, 2, 3000, 1000).eval()

    def deep():
        torch.manual_seed(0)
        layers = [(torch.nn.Linear(64, 64, bias=False), torch.nn.LayerNorm(64), torch.nn.Tanh()) for _ in range(12)]
        return torch.nn.Sequential(*(part for layer in layers for part in layer)).eval()

    def on_pixels(model):
        import numpy, onnx
        from onnxruntime.quantization import CalibrationDataReader, quantize_static

        class Pixels(CalibrationDataReader):
            left = iter(numpy.random.default_rng(0).uniform(0, 255, (12, 2, 3, 8, 8)).astype("f"))

            def get_next(self):
                return next(({"x": batch} for batch in self.left), None)

        quantize_static(model, "pixels.onnx", Pixels())
        return onnx.load("pixels.onnx")

    def four_bits(model):
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
        quantizer.process()
        return quantizer.model.model
"""
UNIT, RIGHT = {"range": [0, 1]}, {"padding": "right"}
IMAGE = {"x": ["batch", 3, "height", "width"]}


def command(inputs):
    return {"command": "python export.py {out}", "inputs": inputs}


def source(name, inputs, **keys):
    return {"source": f"models.py:{name}", "inputs": inputs, "export": {"exporter": "torchscript"}, **keys}


@pytest.fixture(scope="module")
def outcome(shared_project):
    shared_project.write("export.py", SCRIPT)
    shared_project.write("models.py", MODELS)
    floor = {"metrics": [{"name": "cosine", "min": 0.5}]}
    models = {
        "both": command({"x": UNIT, "attention_mask": RIGHT}),
        "range": command({"image": UNIT}),
        "padding": command({"mask": RIGHT}),
        "misspelt": command({"x": UNIT, "mask": RIGHT, "imgae": UNIT}),
        "rank": command({"x": ["batch", 4]}),
        "photos": source("photos", IMAGE),
        "cropped": source("cropped", IMAGE),
        "sound": source("sound", {"x": ["batch", 1, "samples"]}),
        "pixels": source("photos", {"x": ["batch", 3, 8, 8]}, steps=[{"call": "models.py:on_pixels"}]),
        "noise": source("deep", {"x": ["batch", 64]}, steps=["int8-static"]),
        "lossy": source("deep", {"x": ["batch", 64]}, steps=[{"call": "models.py:four_bits"}]),
        "measured": source("deep", {"x": ["batch", 64]}, steps=[{"call": "models.py:four_bits", "tolerance": floor}]),
    }
    return shared_project.check(models, "--no-cache")


def test_inputs_narrow_a_commands_domain_under_the_files_names_or_the_parameters(outcome):
    assert outcome["both/net"]["status"] == "pass", messages(outcome["both/net"])
    assert outcome["range/net"]["status"] == outcome["padding/net"]["status"] == "fail"


def test_an_entry_that_fits_no_input_is_an_error(outcome):
    assert outcome["misspelt"]["status"] == "error" and "'imgae'" in messages(outcome["misspelt"])
    assert outcome["rank/net"]["status"] == "error" and "inputs.x does not fit" in messages(outcome["rank/net"])


def test_an_image_model_starts_at_the_size_that_it_was_made_for(outcome):
    assert outcome["photos"]["status"] == "pass"
    assert (
        outcome["photos"]["ops"][0]["sample"].count("height=") and 96 in outcome["photos"]["tried"]["sizes"]["height"]
    )
    assert 128 in outcome["photos"]["tried"]["sizes"]["width"]


def test_a_model_that_needs_thousands_of_samples_gets_them(outcome):
    assert outcome["sound"]["status"] == "pass", messages(outcome["sound"])


def test_a_failure_leads_with_an_ordinary_input(outcome):
    assert outcome["cropped"]["status"] == "fail" and "height=1," not in messages(outcome["cropped"])


def test_a_step_of_the_users_own_is_judged_on_its_calibration(outcome):
    assert outcome["pixels"]["status"] == "pass", messages(outcome["pixels"])
    assert outcome["pixels"]["tried"]["values"] == ["its calibration data"]


def test_int8_static_does_not_calibrate_on_noise(outcome):
    assert outcome["noise"]["status"] == "error" and "nothing to calibrate on" in messages(outcome["noise"])


def test_a_large_loss_has_no_verdict_until_a_metric_says_that_it_will_do(outcome):
    assert outcome["lossy"]["status"] == "error" and "nothing says that this will do" in messages(outcome["lossy"])
    assert outcome["measured"]["status"] == "pass", messages(outcome["measured"])
