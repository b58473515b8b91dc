"""The host of one call of `onnx_gate.check`, in a process of its own: one JSON request in, and one JSON reply out."""

import json
import os
import sys
from dataclasses import replace
from typing import Any

from gate import cli, records
from gate.commands import check, compare
from gate.errors import GateError
from gate.model.plan import Live
from gate.process import secrets
from gate.report import terminal
from gate.report.formats import FORMATS
from gate.run import schedule
from gate.worker.protocol import LIVE_MODEL


def main(request_path: str, reply_path: str) -> None:
    with open(request_path, encoding="utf-8") as file:
        request = json.load(file)
    with cli.signals_as_exceptions():
        reply = _answer(request["keys"], records.load(Live, request["live"]))
    with open(reply_path, "w", encoding="utf-8") as file:
        json.dump(reply, file)


def _answer(keys: dict[str, Any], live: Live) -> dict[str, str]:
    try:
        plan = compare.plan_of(live.model_type, {**keys, "source": LIVE_MODEL})
    except GateError as error:
        return {"refusal": str(error)}
    plan = replace(plan, folder=os.getcwd(), models=tuple(replace(model, live=live) for model in plan.models))
    options = schedule.Options(jobs=1, python=sys.executable)
    report = secrets.redacted(check.run_models(plan, plan.models, options, verbose=False, brief=True, entries=()))
    return {
        "json": FORMATS["json"].render(report),
        "html": FORMATS["html"].render(report),
        "text": terminal.render(report),
    }
