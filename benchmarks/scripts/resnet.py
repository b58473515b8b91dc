"""ResNet-50 through the default exporter."""

import torch
from transformers import AutoModelForImageClassification

model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()
example = (torch.randn(2, 3, 224, 224),)
torch.onnx.export(model, example, "resnet.onnx", dynamic_shapes=({0: "batch"},), dynamo=True, verbose=False)
