"""Reports made by hand, for the sizes and names that no quick run gives."""

from gate.model.result import Applied, Finding, ModelResult, Node, Op, Report, Source

TOLERANCE = Applied("automatic", 1e-4, 1e-4)


def op(number=0, status="fail", file="models/net.py", op_type="AveragePool", **changes):
    failure = {
        "reason": "96 of 96 values differ",
        "would_pass": Applied("automatic", 1e-4, 0.9),
        "layer": "translation",
        "next_step": "Write this op another way.",
    }
    fields = {
        "nodes": (Node(f"node_{number}", op_type),),
        "sources": (Source("aten::add", "encoder.pool", file, 14 + number, "x = pool(x)"),),
        "max_abs_error": 0.9 if status == "fail" else 1e-7 * (number + 1),
        "error_ratio": 900.0 if status == "fail" else 1e-3 * (number % 100 + 1),
        "tolerance": TOLERANCE,
        "runtime": "onnxruntime",
        **(failure if status == "fail" else {}),
    }
    return Op(status, **{**fields, **changes})


def model(name, *ops, **changes):
    failed = any(each.status == "fail" for each in ops)
    fields = {"findings": (Finding("ops", "an op fails"),) if failed else (), "versions": {"torch": "2.13.0"}}
    return ModelResult(name, **{"status": "fail" if failed else "pass", "coverage": 1.0, **fields, **changes}, ops=ops)


def failing(**changes):
    models = model("healthy", op(status="pass")), model("classifier", op(0), op(1, "pass", op_type="Conv"))
    return Report(models, version="1.0.0", **changes)


def passing():
    return Report((model("classifier", op(status="pass")),), version="1.0.0")


def many_models(count=500):
    """The last half fail, each on a line of its own."""
    return Report(
        tuple(
            model(
                f"mod\u00e8le-{n:04}-" + "\u6a21" * 20,
                *(op(n + k, "pass" if n < count / 2 else "fail") for k in range(8)),
            )
            for n in range(count)
        )
    )


def many_ops(count=20_000, status="fail"):
    huge = model("huge", *(op(n, status, op_type=f"Type{n % 3000}") for n in range(count)))
    return Report((huge, model("small", op(file="small.py"))))
