"""The team's Python path: the model, and how it is used in training and evaluation."""

import numpy as np
import torch
from pictures import LABELS, draw
from torch import nn

MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


def preprocess(picture):
    pixels = torch.from_numpy(np.array(picture.resize((32, 32)))).permute(2, 0, 1)
    return (pixels / 255 - MEAN) / STD


def build():
    """Trains for a moment, where a real project would load a checkpoint."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3))
    pictures, labels = draw(64, seed=0)
    images, optimizer = torch.stack(list(map(preprocess, pictures))), torch.optim.SGD(model.parameters(), 0.5)
    for _ in range(30):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), torch.from_numpy(labels)).backward()
        optimizer.step()
    return model.eval()


MODEL = build()


def predict(picture):
    with torch.no_grad():
        scores = MODEL(preprocess(picture)[None]).softmax(1)[0]
    return {"label": LABELS[scores.argmax()], "score": scores.max().item()}
