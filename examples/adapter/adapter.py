"""All that the gate needs to know about the framework in chain.py."""

import chain


class Chain:
    def __init__(self, model):
        self.steps = model
        self.inputs = {"x": {"shape": ["batch", len(model[0].weight)]}}

    def run(self, inputs):
        x = inputs["x"]
        for step in self.steps:
            x = step(x)
        return x

    def record(self, inputs, recorder):
        x = inputs["x"]
        for step in self.steps:
            result = step(x)
            recorder.op(type(step).__name__, [x], [result], where=step.made_at, again=step)
            x = result
        return x

    def export(self, inputs, path):
        return chain.to_onnx(self.steps, inputs["x"].shape[1])
