"""`onnx-gate publish`. What GitHub refuses is said in the log, and never changes the exit status."""

import argparse
import os

from gate.github import annotations, comment, event, job_log
from gate.github.api import Api, ApiError, Refused
from gate.model.result import Report
from gate.process import secrets
from gate.report import json_report, markdown
from gate.run.placement import repository_root

SUMMARY_BYTES = (1 << 20) - 16  # GitHub drops a summary of more than 1 MiB


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("report", metavar="REPORT", help="a file written by --json")
    parser.add_argument(
        "--comment",
        choices=comment.WHEN,
        default="always",
        metavar="WHEN",
        help="always (the default), on-failure or never",
    )
    parser.add_argument("--comment-id", metavar="ID", default="", help="keeps this comment apart from another gate's")
    parser.add_argument("--no-annotations", action="store_true", help="mark no source lines")


def run(arguments: argparse.Namespace) -> int:
    report = secrets.redacted(json_report.read(arguments.report))
    this_run = event.read(os.environ)
    _summarize(report, this_run.links)
    if not arguments.no_annotations:
        root = repository_root(os.getcwd())
        for line in annotations.render(report, root, os.path.relpath(os.getcwd(), root)):
            print(line, flush=True)
    if arguments.comment != "never":
        print(_comment(report, this_run, arguments.comment_id or "default", arguments.comment))
    return 0


def _summarize(report: Report, links: markdown.Links) -> None:
    path = os.environ.get("GITHUB_STEP_SUMMARY")
    if not path:
        return
    try:
        with open(path, "ab") as file:
            separator = "\n\n" if file.tell() else ""
            room = SUMMARY_BYTES - file.tell()
            text = (separator + markdown.render(report, links, room - len(separator))).encode()
            if len(text) <= room:
                file.write(text)
            else:
                print(job_log.command("warning", "No job summary: this step has already filled it."))
    except OSError as error:
        print(job_log.command("warning", f"No job summary: {error.strerror}."))


def _comment(report: Report, this_run: event.Event, name: str, when: comment.When) -> str:
    """Returns the line for the log."""
    if not (this_run.repository and (this_run.pull or this_run.head)):
        return "onnx-gate: no comment, as this run is not for a pull request."
    if report.shard:
        return "onnx-gate: no comment for one shard. Publish the merged report."
    if not (token := os.environ.get("GITHUB_TOKEN", "").strip()):
        return job_log.command("notice", "No comment: GITHUB_TOKEN is not set.")
    api = Api(this_run.api, token)
    try:
        if not (pull := comment.find_pull(api, this_run)):
            return "onnx-gate: no comment, as no open pull request ends in this commit."
        create = when == "always" or report.status != "pass"
        done = comment.post(api, this_run, pull, report, name, create=create)
        return f"onnx-gate: {done}."
    except Refused as error:
        return job_log.command(
            "notice",
            f"No comment: {error}. The job summary has the report. The job needs 'permissions: pull-requests: write', "
            "which a pull request from a fork cannot have; docs/ci.md shows how to comment on those.",
        )
    except ApiError as error:
        return job_log.command("warning", f"No comment: {error}. The job summary has the report.")
