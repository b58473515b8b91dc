"""Each op's error as a multiple of its tolerance, along the graph, as SVG."""

import math
from collections.abc import Iterator, Sequence

from gate.model.result import Op, OpStatus
from gate.report import summary
from gate.report.page.tags import Html, status_class, tag

WIDTH, HEIGHT, LEFT, RIGHT = 1000, 190, 68, 14
TOP, BOTTOM, EXACT = 12, 142, 158  # heights: the ends of the logarithmic axis, and the lane for no error at all
DECADES = 4  # either side of the tolerance
MOST_LABELS = 3
LABEL_WIDTH, LABEL_HEIGHT, LABEL_GAP = 180, 12, 9
SEVERITY: dict[OpStatus, int] = {"pass": 0, "unchecked": 1, "known": 2, "fail": 3}
COLUMNS = 460  # a longer graph shows the worst op of each column


def render(ops: Sequence[tuple[int, Op]]) -> Html:
    """`ops` are in the graph's order, each with its row in the page's table."""
    columns: dict[int, tuple[int, Op]] = {}
    for position, entry in enumerate(ops):
        column = position * min(COLUMNS, len(ops)) // len(ops)
        columns[column] = max(columns.get(column, entry), entry, key=lambda entry: _severity(entry[1]))
    step = (WIDTH - LEFT - RIGHT) / len(columns)
    points = [(round(LEFT + (column + 0.5) * step, 1), row, op) for column, (row, op) in columns.items()]
    failed = [(x, op) for x, _, op in points if op.status == "fail"]
    return tag(
        "svg",
        *_axes(len(ops)),
        *(_point(x, row, op, step) for x, row, op in sorted(points, key=lambda point: _severity(point[2]))),
        *_labels(failed),
        viewBox=f"0 0 {WIDTH} {HEIGHT}",
        role="img",
        aria_label=f"Error against tolerance for {summary.count(len(ops), 'op')}",
    )


def _severity(op: Op) -> tuple[int, float]:
    return SEVERITY.get(op.status, 0), op.error_ratio or 0.0


def _height(decade: float) -> float:
    on_the_axis = max(-DECADES, min(DECADES, decade))
    return round(TOP + (BOTTOM - TOP) * (DECADES - on_the_axis) / (2 * DECADES), 1)


def _level(op: Op) -> float:
    """A failure that has no size, such as a wrong shape, is drawn at the top."""
    ratio = op.error_ratio or 0.0
    if ratio > 0:
        return _height(math.log10(ratio))
    if op.status in ("fail", "known"):
        return TOP
    return EXACT


def _axes(total: int) -> Iterator[Html]:
    yield tag("rect", x=LEFT, y=TOP, width=WIDTH - LEFT - RIGHT, height=_height(0) - TOP, class_="beyond")
    ticks = {_height(d): text for d, text in ((4, "\u226510,000"), (2, "100"), (0, "tolerance"), (-2, "0.01"))}
    for y, text in {**ticks, BOTTOM: "\u22640.0001", EXACT: "0"}.items():
        yield tag("line", x1=LEFT, x2=WIDTH - RIGHT, y1=y, y2=y, class_="limit" if y == _height(0) else "grid")
        yield tag("text", text, x=LEFT - 6, y=y + 4, text_anchor="end")
    yield tag("text", "inputs", x=LEFT, y=HEIGHT - 10)
    yield tag("text", f"{summary.count(total, 'op')}, in graph order", x=WIDTH / 2, y=HEIGHT - 10, text_anchor="middle")
    yield tag("text", "outputs", x=WIDTH - RIGHT, y=HEIGHT - 10, text_anchor="end")


def _point(x: float, row: int, op: Op, step: float) -> Html:
    title = f"{summary.op_title(op)}: {op.status}"
    if op.error_ratio:
        title += f", {summary.figure(op.error_ratio)} times the tolerance"
    return tag(
        "circle",
        tag("title", title),
        cx=x,
        cy=_level(op),
        r=_radius(op, step),
        class_=status_class(op.status),
        data_row=row,
    )


def _radius(op: Op, step: float) -> float:
    """Failures stand out, and the other points shrink where they are crowded."""
    if op.status == "fail":
        return 5
    return 3.5 if step > 9 else 2.2


def _labels(failed: list[tuple[float, Op]]) -> Iterator[Html]:
    """A name stands right of its point, or left of it at the edge. One that would cover a failure is left out."""
    if len(failed) > MOST_LABELS:
        return
    for x, op in failed:
        direction, anchor = 1, None
        if x > WIDTH - LABEL_WIDTH:
            direction, anchor = -1, "end"
        beside = [other for other_x, other in failed if 0 < (other_x - x) * direction < LABEL_WIDTH]
        if any(abs(_level(other) - _level(op)) <= LABEL_HEIGHT for other in beside):
            continue
        name = summary.op_title(op).split(" ")[0].rstrip(",")[:24]
        yield tag("text", name, x=x + LABEL_GAP * direction, y=_level(op) + 4, text_anchor=anchor, class_="name")
