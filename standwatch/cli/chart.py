"""Draws lines over time on a terminal. Each has a mark of its own, so they differ without colour too."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.text import Text

_HEIGHT = 15


@dataclass(frozen=True, slots=True)
class Line:
    name: str
    values: Sequence[float]
    mark: str
    style: str


def chart(lines: Sequence[Line], days: Sequence[str], width: int) -> Text:
    """A later line is drawn over an earlier one."""
    low, high = min(min(line.values) for line in lines), max(max(line.values) for line in lines)
    step = (high - low) / (_HEIGHT - 1) or 1
    labels = [f"{low + row * step:,.0f}" if row % 2 == 0 else "" for row in range(_HEIGHT)]
    margin = max(map(len, labels))
    columns = max(width - margin - 2, 24)
    grid = [[(" ", "")] * columns for _ in range(_HEIGHT)]
    for line in lines:
        for column in range(columns):
            # Every day of the column, so that no peak or trough is lost.
            first = column * len(days) // columns
            for value in line.values[first : max((column + 1) * len(days) // columns, first + 1)]:
                grid[round((value - low) / step)][column] = (line.mark, line.style)
    drawn = Text()
    for label, cells in reversed(list(zip(labels, grid, strict=True))):
        drawn += Text.assemble((f"{label:>{margin}} │", "dim"), *cells, "\n")
    middle = days[len(days) // 2] if columns > 40 else ""
    indent = " " * (margin + 1)
    drawn.append(
        f"{indent}└{'─' * columns}\n{indent} {days[0]}{middle:^{columns - 20}}{days[-1]}\n{indent} ", "dim"
    )
    return drawn + Text("   ").join(
        Text.assemble((line.mark, line.style), f" {line.name}") for line in lines[::-1]
    )
