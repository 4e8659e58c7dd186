"""Describes a Matplotlib figure as data: what kind of chart it is, its axes and its points.

interpreter.py loads this when a cell that asks for it shows its first figure.
"""

import math
import re
from typing import Any

from matplotlib import category, collections, container, dates, patches  # type: ignore

Description = dict[str, Any]
# Matplotlib is not there to be type-checked against.
Artist = Any
# More would take long, and not fit among a cell's results.
MAX_POINTS = 50_000


def number(value: float) -> float | None:
    return float(f"{value:.12g}") if math.isfinite(value) else None


def unit_in(label: str) -> str | None:
    """As in "Time (s)" or "Time [s]"."""
    found = re.search(r"[(\[]([^()\[\]]+)[)\]]\s*$", label)
    return found[1] if found else None


def name_of(series: Artist, index: int) -> str:
    label = series.get_label() or "_"
    return f"Series {index + 1}" if label.startswith("_") else label


class Axis:
    def __init__(self, axis: Artist) -> None:
        self.name, self.label, self.scale = axis.axis_name, axis.get_label_text(), axis.get_scale()
        self.ticks = list(axis.get_majorticklocs())
        self.tick_labels = [label.get_text() for label in axis.get_majorticklabels()]
        if isinstance(axis.get_major_locator(), dates.DateLocator):
            self.scale = "datetime"
        if isinstance(axis.get_major_locator(), category.StrCategoryLocator):
            self.scale = "categorical"

    def label_at(self, place: float) -> str:
        """That of the nearest tick, if one is near."""
        pairs = zip(self.ticks, self.tick_labels, strict=False)
        tick, label = min(pairs, key=lambda pair: abs(pair[0] - place), default=(math.inf, ""))
        return label if abs(tick - place) <= 0.5 else f"{place:g}"

    def value_at(self, place: float) -> float | str | None:
        if not math.isfinite(place):
            return None
        if self.scale == "datetime":
            return str(dates.num2date(place).isoformat())
        return self.label_at(place) if self.scale == "categorical" else number(place)

    def title(self) -> Description:
        return {f"{self.name}_label": self.label or None, f"{self.name}_unit": unit_in(self.label)}

    def graduation(self) -> Description:
        return {
            f"{self.name}_scale": self.scale,
            f"{self.name}_ticks": [self.value_at(tick) for tick in self.ticks],
            f"{self.name}_tick_labels": self.tick_labels,
        }


class Plot:
    """One of a figure's axes. Each of its finders gives None unless it is that kind of chart."""

    def __init__(self, axes: Artist) -> None:
        self.axes, self.x, self.y = axes, Axis(axes.xaxis), Axis(axes.yaxis)

    def describe(self) -> Description:
        found = self.pie() or self.bars() or self.boxes() or self.lines() or self.dots()
        found = found or {"type": "unknown", "elements": []}
        return {"title": self.axes.get_title() or None} | self.x.title() | self.y.title() | found

    def pie(self) -> Description | None:
        elements = [
            {"label": it.get_label(), "angle": round(it.theta2 - it.theta1, 4), "radius": it.r}
            for it in self.axes.patches
            if isinstance(it, patches.Wedge)
        ]
        return {"type": "pie", "elements": elements} if elements else None

    def bars(self) -> Description | None:
        elements = []
        groups = [it for it in self.axes.containers if isinstance(it, container.BarContainer)]
        for index, group in enumerate(groups):
            for bar, value in zip(group, group.datavalues, strict=False):
                x, y = bar.get_center()
                is_upright = group.orientation == "vertical"
                label = self.x.label_at(x) if is_upright else self.y.label_at(y)
                name = name_of(group, index)
                elements.append({"label": label, "value": number(value), "group": name})
        return {"type": "bar", "elements": elements} if elements else None

    def boxes(self) -> Description | None:
        """An upright box plot is drawn as two whiskers, two caps, a median and its outliers."""
        drawn = [line.get_xydata() for line in self.axes.lines]
        # Unless it is filled, the box itself comes first, as a closed line.
        drawn = [xy for xy in drawn if not (len(xy) == 5 and list(xy[0]) == list(xy[-1]))]
        elements = []
        for start in range(0, len(drawn), 6):
            parts = drawn[start : start + 6]
            if len(parts) < 6 or any(len(part) != 2 for part in parts[:5]):
                return None
            low, high, _, _, median, outliers = parts
            if not low[0][0] == low[1][0] == high[0][0] == high[1][0]:
                return None
            values = [low[1], low[0], median[0], high[0], high[1]]
            names = ["min", "first_quartile", "median", "third_quartile", "max"]
            box = {name: number(y) for name, (_, y) in zip(names, values, strict=True)}
            far = [number(y) for _, y in outliers]
            elements.append({"label": self.x.label_at(low[0][0]), **box, "outliers": far})
        return {"type": "box_and_whisker", "elements": elements} if elements else None

    def lines(self) -> Description | None:
        return self.points("line", [(it, it.get_xydata()) for it in self.axes.lines])

    def dots(self) -> Description | None:
        series = [it for it in self.axes.collections if isinstance(it, collections.PathCollection)]
        return self.points("scatter", [(it, it.get_offsets().filled(math.nan)) for it in series])

    def points(self, kind: str, series: list[tuple[Artist, Any]]) -> Description | None:
        if not 0 < sum(len(points) for _, points in series) <= MAX_POINTS:
            return None
        elements = [
            {
                "label": name_of(artist, index),
                "points": [[self.x.value_at(x), self.y.value_at(y)] for x, y in points],
            }
            for index, (artist, points) in enumerate(series)
        ]
        return {"type": kind, "elements": elements} | self.x.graduation() | self.y.graduation()


def describe(figure: Artist) -> Description | None:
    charts = [Plot(axes).describe() for axes in figure.axes if axes.get_label() != "<colorbar>"]
    if len(charts) <= 1:
        return charts[0] if charts else None
    return {"type": "superchart", "title": figure.get_suptitle() or None, "elements": charts}
