"""The environments of the converter tests. They equal the examples', so that each is built once."""

import shutil

import yaml

from tests.support import REPOSITORY, failed_ops


def example(name):
    return yaml.safe_load((REPOSITORY / "examples" / name / "onnx-gate.yaml").read_text())


ENVIRONMENTS = {
    **example("boosters")["environments"],
    **example("keras")["environments"],
    **example("jax")["environments"],
    "openvino": {"python": "3.11", "requirements": ["openvino==2026.5.1"]},
    "opencv": {"python": "3.11", "requirements": ["opencv-python-headless==5.1.0.95", "onnx==1.24.0"]},
    "opencv-4": {"python": "3.11", "requirements": ["opencv-python-headless==4.14.0.94", "onnx==1.24.0"]},
    "providers": {"python": "3.11", "requirements": ["onnxruntime-openvino==1.24.1", "onnxruntime-extensions==0.15.2"]},
    "plugin": {"python": "3.11", "requirements": ["onnxruntime==1.32.0", "onnxruntime-qnn==2.7.0"]},
    "mxnet": {"python": "3.11", "requirements": ["mxnet==1.9.1", "numpy==1.23.5", "onnx==1.18.0"]},
    "mxnet-1.8": {
        "python": "3.8",
        "requirements": ["mxnet==1.8.0.post0", "numpy==1.19.5", "onnx==1.7.0", "protobuf<3.21"],
    },
    "relay": {
        "python": "3.10",
        "requirements": ["hhb-tvm==3.2.3", "numpy==1.26.4", "onnx==1.16.2", "tqdm", "tflite", "setuptools"],
    },
    "tvm": {"python": "3.11", "requirements": ["apache-tvm==0.27.0.post1", "onnx"]},
    "old": {"python": "3.8", "requirements": ["onnxruntime==1.4.0"]},
}


def check(project, models, *flags, defaults=None, **keywords):
    project.write("onnx-gate.yaml", {"environments": ENVIRONMENTS, "defaults": defaults or {}, "models": models})
    return project.check(None, *flags, **keywords)


def marked_line(project, file, mark):
    lines = (project.folder / file).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if line.endswith(f"# {mark}")]
    return number


def check_with_example(project, name, models):
    """One run for the example's models and these, which share its environment and so one import of its framework."""
    shutil.copytree(REPOSITORY / "examples" / name, project.folder, dirs_exist_ok=True)
    config = example(name)
    return check(project, config["models"] | models, defaults=config["defaults"])


def blamed(result):
    """The op and the code of the one failure's likeliest source."""
    (op,) = failed_ops(result)
    return op["sources"][0]["op"], op["sources"][0]["code"]
