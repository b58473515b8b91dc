"""What a file takes and gives, and how large it is."""

from gate.model.result import File, Port
from gate.report import summary
from gate.report.page.tags import Html, tag

MOST_PORTS = 12  # on each side


def render(file: File) -> Html:
    facts = [f"{summary.amount(file.bytes)} bytes", *(f"{domain} opset {each}" for domain, each in file.opsets.items())]
    if file.multiply_adds:
        facts.append(f"{summary.amount(file.multiply_adds)} multiply-adds on the first input")
    inputs = [port for port in file.inputs if not port.has_default]
    rows = [
        *_row("inputs", inputs),
        *_row("outputs", list(file.outputs)),
        tag("dt", "file"),
        tag("dd", ", ".join(facts)),
    ]
    return tag("dl", *rows, class_="interface")


def _row(label: str, ports: list[Port]) -> tuple[Html, Html]:
    lines = [tag("div", tag("code", _spelled(port))) for port in ports[:MOST_PORTS]]
    if rest := ports[MOST_PORTS:]:
        lines.append(tag("div", f"and {len(rest):,} more"))
    return tag("dt", label), tag("dd", *lines)


def _spelled(port: Port) -> str:
    if port.shape is None:
        return f"{port.name}: {port.type}"
    return f"{port.name}: {port.type}[{', '.join('?' if axis is None else str(axis) for axis in port.shape)}]"
