"""Writes the stored results into the docs, as tables and a figure."""

from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.bench import ROOT, Bench
from benchmarks.markdown import duration, fill, gigabytes, score
from benchmarks.suites import SUITES

PAGE = Path("docs", "benchmarks.md")
_PLOTTED = {"mnist": "MNIST, 70,000 rows", "rows-1050000": "Warped digits, 1,050,000 rows"}
_STAGES = {
    "reading": "#56B4E9",
    "projection": "#0072B2",
    "neighbors": "#009E73",
    "graph": "#F0E442",
    "spectrum": "#E69F00",
    "labels": "#CC79A7",
}
_OTHER = "#BBBBBB"


def publish(bench: Bench) -> None:
    page, figure = (ROOT / PAGE).read_text(), bench.home / "docs" / "images" / "peers.png"
    figure.parent.mkdir(parents=True, exist_ok=True)
    for suite in SUITES:
        if results := bench.results(suite):
            module = import_module(f"benchmarks.suites.{suite}")
            text = module.table({name: results[name] for name in module.CELLS if name in results})
            if suite == "peers" and results.keys() & _PLOTTED:
                draw(results, figure)
                text = f"![Time per stage, peak memory and accuracy](images/peers.png)\n\n{text}"
            page = fill(page, suite, text)
    (bench.home / PAGE).write_text(page)


def draw(results: dict[str, dict], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    names = [name for name in _PLOTTED if name in results]
    figure = Figure((10, 0.6 + 2.2 * len(names)), layout="constrained")
    panels = figure.subplots(len(names), 3, sharey="row", squeeze=False, width_ratios=[2.4, 1, 1])
    for name, axes in zip(names, panels, strict=True):
        axes[0].set_title(_PLOTTED[name], loc="left")
        _draw_cell({m: run for m, run in results[name].items() if "seconds" in run}, axes)
    colours = _STAGES | {"other, or not broken down": _OTHER}
    keys = [Patch(color=colour, label=stage) for stage, colour in colours.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    figure.savefig(path, dpi=110)


def _draw_cell(runs: dict[str, dict], axes: Any) -> None:
    times, peaks, accuracies = axes
    # Slow methods run off the edge, so that the stages of the quick ones stay visible.
    edge = 1.25 * max(run["seconds"] for run in runs.values() if run.get("stages"))
    for method, run in runs.items():
        bar, left = times.barh(method, min(run["seconds"], edge), color=_OTHER), 0
        times.bar_label(bar, [duration(run)], padding=3)
        for stage, colour in _STAGES.items():
            width = run.get("stages", {}).get(stage, 0)
            times.barh(method, width, left=left, color=colour)
            left += width
        if run["seconds"] > edge:
            times.annotate("cut short » ", (edge, method), ha="right", va="center")
        for ax, value, text in (
            (peaks, run.get("peak", 0) / 1e9, gigabytes(run.get("peak"))),
            (accuracies, run.get("accuracy", 0), score(run, "accuracy")),
        ):
            ax.bar_label(ax.barh(method, value, color="#555555"), [text], padding=3)
    times.invert_yaxis()
    times.set(xlabel="Seconds", xlim=(0, 1.15 * edge))
    peaks.set(xlabel="Peak memory, GB", xlim=(0, 1.25 * peaks.get_xlim()[1]))
    accuracies.set(xlabel="Accuracy", xlim=(0, 1.3), xticks=[0, 0.5, 1])
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
