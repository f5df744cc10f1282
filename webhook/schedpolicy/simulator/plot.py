"""Draws a timed simulation's summary. It needs the extra `plot`."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import ROOT_QUEUE, Json
from schedpolicy.simulator.summary import Series

MAX_QUEUES = 10
MAX_RESOURCES = 3

_FORMATS = (".png", ".svg", ".pdf")
_WITHIN, _BORROWED, _WAITING, _EVICTION = "#3b75af", "#f0a63c", "#c8c8c8", "#c62828"
_GUARANTEE_LINE: Json = {"color": "black", "linestyle": "--", "linewidth": 1.1}
_LIMIT_LINE: Json = {"color": "dimgray", "linestyle": ":", "linewidth": 1.3}
_EVICTION_MARK: Json = {"color": _EVICTION, "marker": "v", "markersize": 5, "linestyle": ""}
_TIME_UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60))


def check_target(file: Path) -> None:
    """Raises UserError if no plot could be written there, so that no simulation is run for nothing."""
    if file.suffix.lower() not in _FORMATS:
        raise UserError(f"--plot {file}: the name must end in one of {', '.join(_FORMATS)}")
    if not file.parent.is_dir():
        raise UserError(f"--plot {file}: there is no folder {file.parent}")


def draw(summary: Json, file: Path) -> None:
    """Draws a column for each resource, and a row for each queue: the leaves, their parents, and the whole cluster."""
    queues, resources = summary["queues"], _resources(summary)
    if not resources:
        raise UserError(f"--plot {file}: there is nothing to draw, since no pod of this scheduler requests anything")
    used = [name for name in queues if name != ROOT_QUEUE and queues[name]["resources"].keys() & set(resources)]
    rows = [*chosen_queues(queues, used, resources[0]), ROOT_QUEUE]
    unit, length = next((each for each in _TIME_UNITS if summary["seconds"] >= 3 * each[1]), ("seconds", 1))
    figure = Figure(figsize=(5 + 5 * len(resources), 1.2 + 1.5 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), len(resources), sharex=True, squeeze=False)
    for row, name in zip(grid, rows, strict=True):
        for axes, resource in zip(row, resources, strict=True):
            _panel(axes, summary, name, resource, length)
    for axes in grid[-1]:
        axes.set_xlabel(unit)
    some = f" ({MAX_QUEUES} of {len(used):,}: the busiest leaves first)" if len(used) > MAX_QUEUES else ""
    figure.suptitle(f"Use by queue{some}", x=0.01, ha="left", fontweight="bold")
    key = [
        Patch(color=_WITHIN, label="in use"),
        Patch(color=_BORROWED, label="in use, above the guarantee"),
        Patch(color=_WAITING, label="waiting (its own scale)"),
        Line2D([], [], label="guarantee", **_GUARANTEE_LINE),
        Line2D([], [], label="max or capacity", **_LIMIT_LINE),
        Line2D([], [], label="eviction", **_EVICTION_MARK),
    ]
    figure.legend(handles=key, loc="outside lower center", ncols=len(key), frameon=False, fontsize="small")
    try:
        figure.savefig(file, dpi=110)
    except OSError as error:
        raise UserError(f"--plot {file}: {error.strerror}") from None


def chosen_queues(queues: Json, used: list[str], resource: str) -> list[str]:
    """The queues that get a row. A parent is only the sum of its children, so it gets one only after all leaves."""
    parents = {queues[name]["parent"] for name in used}

    def rank(name: str) -> tuple[bool, float]:
        return name in parents, -queues[name]["resources"].get(resource, {}).get("mean", 0)

    chosen = sorted(used, key=rank)[:MAX_QUEUES]
    return sorted((name for name in used if name in chosen), key=parents.__contains__)


def _resources(summary: Json) -> list[str]:
    """The resources that some queue bounds, or else all. The scarcest come first."""
    overall = summary["queues"][ROOT_QUEUE]["resources"]
    bounded = {
        name
        for queue in summary["queues"].values()
        for name, figures in queue["resources"].items()
        if name in overall and (figures["guaranteed"], figures["max"]) != (None, None)
    }
    scarcity = {name: overall[name]["mean"] / (summary["capacity"][name] or 1) for name in bounded or overall}
    return sorted(scarcity, key=lambda name: (-scarcity[name], name))[:MAX_RESOURCES]


def _panel(axes: Axes, summary: Json, name: str, resource: str, length: int) -> None:
    queue = summary["queues"][name]
    figures = queue["resources"].get(resource) or {
        "use": [(0, 0)],
        "waiting": [(0, 0)],
        "guaranteed": None,
        "max": None,
    }
    guaranteed, limit = figures["guaranteed"], figures["max"]
    if name == ROOT_QUEUE and limit is None:
        limit = summary["capacity"][resource]
    scale, unit = (2**30, " (GiB)") if resource.startswith(("memory", "ephemeral-storage", "hugepages-")) else (1, "")
    end = max(summary["seconds"], 1) * 1.02  # so that the last state shows
    times = np.array(sorted({end, *(time for series in ("use", "waiting") for time, _ in figures[series])}))
    x, use, waiting = times / length, _at(figures["use"], times) / scale, _at(figures["waiting"], times) / scale
    within = use if guaranteed is None else np.minimum(use, guaranteed / scale)
    for low, high, color in ((within, use, _BORROWED), (0, within, _WITHIN)):
        axes.fill_between(x, low, high, step="post", color=color, linewidth=0)
    for level, style in ((limit, _LIMIT_LINE), (guaranteed, _GUARANTEE_LINE)):
        if level is not None:
            axes.axhline(level / scale, **style)
    highest = max(use.max(), (guaranteed or 0) / scale, (limit or 0) / scale) or 1
    evictions = np.array(queue["evictedAt"]) / length
    axes.plot(evictions, np.full(len(evictions), highest * 1.08), **_EVICTION_MARK)
    # A backlog may be many times the use, so it has a strip of its own above that.
    floor, top = highest * 1.18, highest * 1.45
    if backlog := waiting.max():
        axes.fill_between(x, floor, floor + waiting / backlog * (top - floor), step="post", color=_WAITING, linewidth=0)
        axes.text(1, 1, f"up to {backlog:,.4g} waiting", transform=axes.transAxes, ha="right", va="top", size="x-small")
    axes.set(xlim=(0, end / length), ylim=(0, top))
    ticks = MaxNLocator(3, integer=highest >= 2, steps=[1, 2, 4, 5, 10]).tick_values(0, highest)
    axes.set_yticks([tick for tick in ticks if 0 <= tick <= highest])
    axes.spines[["top", "right"]].set_visible(False)
    place = f", in {queue['parent']}" if queue["parent"] not in (None, ROOT_QUEUE) else ""
    axes.set_title("all queues" if name == ROOT_QUEUE else name + place, loc="left", fontsize="medium")
    axes.set_title(resource + unit, loc="right", fontsize="small", color="dimgray")


def _at(series: Series, times: np.ndarray) -> np.ndarray:
    starts, amounts = np.array(series, dtype=float).T
    return np.asarray(amounts[np.searchsorted(starts, times, side="right") - 1])
