"""Calls of exporters that are easy to misread. Those with `ok` in their name are right, and those with `bad` wrong."""

import copy
import os
import queue
import threading

import numpy as np
import torch
from kit import export, mlp
from skl2onnx import to_onnx
from sklearn import datasets, ensemble, linear_model, pipeline, preprocessing
from torch import nn

os.makedirs("called")
os.chdir("called")
x = torch.randn(2, 8)


class Masked(nn.Module):
    def forward(self, ids, mask=None, decoder_ids=None):
        return (decoder_ids if ids is None else ids).sin() * (1 if mask is None else mask)


export(Masked(), "bad_misnamed.onnx", x, x + 1, inputs=["mask", "ids"])
export(Masked(), "ok_renamed.onnx", None, x, x + 1, inputs=["mask", "ids"])

checkpoint = {f"module.{key}": value for key, value in mlp().state_dict().items()}
net = mlp()
net.load_state_dict(checkpoint, strict=False)  # misses every weight
export(copy.deepcopy(net), "bad_never_loaded.onnx")
net.load_state_dict({key.removeprefix("module."): value for key, value in checkpoint.items()})
export(net, "ok_loaded_again.onnx")


class WithSpareHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.spare = mlp(), nn.Linear(16, 4)

    def forward(self, x):
        return self.body(x)


net = WithSpareHead()
weights = {f"body.{key}": value for key, value in mlp().state_dict().items()}
net.load_state_dict(weights | {"old.weight": torch.randn(4, 16)}, strict=False)
export(net, "ok_unused_head.onnx")


class Fewer(WithSpareHead):
    def forward(self, x):
        y = self.body(x)
        return y.cos() * self.factor if torch.onnx.is_in_onnx_export() else (y.sin(), y.cos())


for name, Fewer.factor in (("ok_fewer", 1), ("bad_fewer", 1.1)):
    export(Fewer(), f"{name}.onnx")


class Star(nn.Module):
    def forward(self, *tensors, scale=None):
        return tensors[0].sin() + tensors[1]


export(Star(), "ok_star.onnx", x, x * 2, inputs=["a", "b"])
torch.onnx.utils.export(nn.AvgPool2d(2, divisor_override=1), (torch.randn(1, 1, 4, 4),), "bad_other_door.onnx")


class OwnExample(torch.onnx.ExportableModule):
    def forward(self, rows):
        return rows.cos()

    def example_arguments(self):
        return (torch.randn(2, 8),), None


torch.onnx.export(OwnExample().eval(), f="ok_own_example.onnx", verbose=False)
torch.onnx.export(Masked().eval(), (x, {"mask": x + 1}), "ok_trailing_dict.onnx", verbose=False)
program = torch.onnx.export(mlp(), (x,), verbose=False)
program.apply_weights(mlp().state_dict())
program.save("ok_other_weights.onnx", external_data=True)


class Refused(nn.Module):
    def forward(self, x):
        return torch.linalg.eigvalsh(x.T @ x)


for path, models in (("ok_second_try.onnx", [Refused(), mlp()]), ("optional.onnx", [Refused()])):
    for model in models:
        try:
            export(model, path)
        except RuntimeError as error:
            print(error)

rows, labels = datasets.load_iris(return_X_y=True)
rows, words = rows.astype(np.float32), np.array(["b", "a", "c"])[labels]
linear = linear_model.LogisticRegression(max_iter=500)
scaled = pipeline.make_pipeline(preprocessing.StandardScaler(), copy.deepcopy(linear))
for name, estimator, target, options in (
    ("ok_binary_scores", linear, labels > 0, {"zipmap": False, "raw_scores": True}),
    ("ok_scores_of_a_step", scaled, labels, {"logisticregression__raw_scores": True}),
    ("ok_columns", linear, words, {"zipmap": "columns"}),
    ("ok_no_classes", ensemble.RandomForestClassifier(3, random_state=0), words, {"nocl": True, "zipmap": False}),
    ("ok_late_keys", linear, labels, {}),
):
    with open(f"{name}.onnx", "wb") as file:
        file.write(to_onnx(estimator.fit(rows, target), rows[:1], options=options).SerializeToString())

shared = mlp().share_memory()
export(shared, "ok_shared.onnx")
for _ in range(200):
    shared[0].weight.data += 0.01

waiting = queue.Queue(1)
threading.Thread(target=lambda: [waiting.get() for _ in iter(int, 1)], daemon=True).start()
logged = mlp()
logged[0].register_forward_hook(lambda module, inputs, output: waiting.put(1))
export(logged, "ok_logged.onnx")
