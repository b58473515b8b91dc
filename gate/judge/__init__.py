"""One model's verdict. Runs in a process of its own, and knows ONNX but no framework."""

SERVICES = {"judge": ("service", "JudgeService")}
