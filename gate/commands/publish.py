"""`onnx-gate publish`. What GitHub refuses is said in the log, and never changes the exit status."""

import argparse
import os

from gate.github import annotations, comment, event, job_log
from gate.github.api import Api, ApiError, Refused
from gate.model.result import Report
from gate.report import json_report, markdown
from gate.run.placement import repository_root

WHEN = ("always", "on-failure", "never")
SUMMARY_BYTES = 1 << 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("report", metavar="REPORT", help="a file written by --json")
    parser.add_argument(
        "--comment", choices=WHEN, default="always", metavar="WHEN", help="always (the default), on-failure or never"
    )
    parser.add_argument("--comment-id", metavar="ID", default="", help="keeps this comment apart from another gate's")
    parser.add_argument("--no-annotations", action="store_true", help="mark no source lines")


def run(arguments: argparse.Namespace) -> int:
    report = json_report.read(arguments.report)
    this = event.read(os.environ)
    _summarize(report, this.links)
    if not arguments.no_annotations:
        root = repository_root(os.getcwd())
        for line in annotations.render(report, root, os.path.relpath(os.getcwd(), root)):
            print(line, flush=True)
    if arguments.comment != "never":
        create = arguments.comment == "always" or report.status != "pass"
        print(_comment(report, this, arguments.comment_id or "default", create))
    return 0


def _summarize(report: Report, links: markdown.Links) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "ab") as file:
                lead = "\n\n" if file.tell() else ""
                room = SUMMARY_BYTES - file.tell() - 16
                text = (lead + markdown.render(report, links, room - len(lead))).encode()
                if len(text) <= room:
                    file.write(text)
                else:
                    print(job_log.command("warning", "No job summary: this step has already filled it."))
        except OSError as error:
            print(job_log.command("warning", f"No job summary: {error.strerror}."))


def _comment(report: Report, this: event.Event, name: str, create: bool) -> str:
    """Returns the line for the log."""
    if not (this.repository and (this.pull or this.head)):
        return "onnx-gate: no comment, as this run is not for a pull request."
    if report.shard:
        return "onnx-gate: no comment for one shard. Publish the merged report."
    if not (token := os.environ.get("GITHUB_TOKEN", "").strip()):
        return job_log.command("notice", "No comment: GITHUB_TOKEN is not set.")
    api = Api(this.api, token)
    try:
        if not (pull := comment.find_pull(api, this)):
            return "onnx-gate: no comment, as no open pull request ends in this commit."
        return f"onnx-gate: {comment.post(api, this, pull, report, name, create)}."
    except Refused as error:
        return job_log.command(
            "notice",
            f"No comment: {error}. The job summary has the report. The job needs 'permissions: pull-requests: write', "
            "which a pull request from a fork cannot have; docs/ci.md shows how to comment on those.",
        )
    except ApiError as error:
        return job_log.command("warning", f"No comment: {error}. The job summary has the report.")
