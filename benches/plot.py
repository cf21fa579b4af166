"""Draws the plots of docs/performance.md, each from the table that follows its link.

With `--check` it writes nothing, and fails if a plot no longer shows its table.
"""

import itertools
import math
import re
import sys
from dataclasses import dataclass
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
# Okabe and Ito's colours, which readers with a colour deficiency can tell apart.
COLOURS = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00"]
WIDTH, LEFT, RIGHT, TOP, ROW = 760, 210, 730, 40, 22
SCALES = {"": 1.0, "k": 1e3, "M": 1e6}


@dataclass(frozen=True)
class Plot:
    """A row of dots for each row of a table, on a logarithmic axis."""

    unit: str
    label: str
    """Takes the row's cells, by position."""
    columns: list[str]


PLOTS = {
    "filters": Plot(
        "events a second",
        "{0}, {1}",
        ["harken", "linear scan", "a-tree", "quamina", "counting"],
    ),
    "stateful": Plot(
        "events a second",
        "{0}: {1}",
        ["harken", "Flink CEP", "varpulis-sase", "rsigma-eval"],
    ),
    "relay": Plot("events a second", "{0} in, {1} out, {2}", ["harken", "bare relay"]),
}


def table_after(page: str, link: str) -> list[list[str]]:
    """Gives its head and rows. An empty first cell repeats the one above."""
    lines = page[page.index(link) :].splitlines()
    lines = list(itertools.dropwhile(lambda line: not line.startswith("|"), lines))
    head, _, *rows = (
        [cell.strip(" `") for cell in line.split("|")[1:-1]]
        for line in itertools.takewhile(lambda line: line.startswith("|"), lines)
    )
    for above, row in itertools.pairwise(rows):
        row[0] = row[0] or above[0]
    return [head, *rows]


def figure(cell: str) -> float | None:
    found = re.fullmatch(r"([\d.]+)([kM]?)", cell)
    return float(found[1]) * SCALES[found[2]] if found else None


def text(x: float, y: float, anchor: str, words: str) -> str:
    return (
        f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'
    )


def line(x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<path d="M{x1:.0f} {y1:.0f}L{x2:.0f} {y2:.0f}" stroke="#ddd"/>'


def dot(x: float, y: float, series: int) -> str:
    radius = 4 if series else 6
    return f'<circle cx="{x:.0f}" cy="{y:.0f}" r="{radius}" fill="{COLOURS[series]}"/>'


def draw(plot: Plot, table: list[list[str]]) -> str:
    head, *rows = table
    points = [
        (at, series, math.log10(value))
        for at, row in enumerate(rows)
        for series, column in enumerate(plot.columns)
        if (value := figure(row[head.index(column)]))
    ]
    low = math.floor(min(power for _, _, power in points))
    high = math.ceil(max(power for _, _, power in points))
    bottom = TOP + ROW * len(rows)

    def x(power: float) -> float:
        return LEFT + (RIGHT - LEFT) * (power - low) / (high - low)

    def y(at: int) -> float:
        return TOP + ROW * (at + 0.5)

    marks = ['<rect width="100%" height="100%" fill="white"/>']
    for series, column in enumerate(plot.columns):
        left = LEFT + 108 * series
        marks += [dot(left, 18, series), text(left + 10, 22, "start", column)]
    for power in range(low, high + 1):
        tick = f"{10 ** (power % 3)}{list(SCALES)[power // 3]}"
        marks += [
            line(x(power), TOP, x(power), bottom),
            text(x(power), bottom + 16, "middle", tick),
        ]
    for at, row in enumerate(rows):
        label = text(LEFT - 12, y(at) + 4, "end", plot.label.format(*row))
        marks += [line(LEFT, y(at), RIGHT, y(at)), label]
    marks += [dot(x(exponent), y(at), series) for at, series, exponent in points]
    marks.append(text((LEFT + RIGHT) / 2, bottom + 36, "middle", plot.unit))
    size = f'width="{WIDTH}" height="{bottom + 46}" font-family="sans-serif" font-size="12"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *marks, "</svg>\n"]
    )


def main() -> None:
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    for name, plot in PLOTS.items():
        link = f"plots/{name}.svg"
        picture, path = draw(plot, table_after(page, link)), DOCS / link
        if "--check" not in sys.argv:
            path.write_text(picture, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != picture:
            sys.exit(
                f"error: docs/{link} differs from its table; run `python3 benches/plot.py`"
            )


if __name__ == "__main__":
    main()
