"""Times the explorer's controls, and the report of a result store.

python benchmarks/views.py explorer
python benchmarks/views.py report RESULT.zarr
"""

import argparse
import gc
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GRAPHS = ["mutual kNN", "ε", "full", "symmetric kNN"]

# Run in a new process, so that the imports count and the peak is the report's own.
REPORT = """
import sys, time
from bigspectral.blocks.process import peak_resident
from bigspectral.plot import write_report
began = time.perf_counter()
write_report(sys.argv[1], sys.argv[2])
print(time.perf_counter() - began, time.process_time(), peak_resident())
"""


def control_changes() -> list[tuple[dict, str, list]]:
    """Where to start, which control to move, and values that no cache holds yet."""
    from bigspectral.explore.data_sets import TOY_SETS

    changes = [
        ({}, "data_set", list(TOY_SETS)[1:]),
        ({}, "dimension", [3, 10, 50, 100, 200]),
        ({}, "graph", GRAPHS[:3]),
        ({"n_neighbors": 7}, "weighted", [False]),
        ({}, "n_neighbors", [1, 3, 10, 30, 100]),
        ({"graph": "ε"}, "epsilon", [1e-4, 0.05, 0.2, 0.5, 5]),
        ({}, "sigma", [0.01, 0.05, 0.2, 1, 3]),
        ({"graph": "full"}, "sigma", [0.01, 0.05, 0.2, 1, 3]),
        ({"dimension": 200}, "graph", GRAPHS[:3]),
    ]
    compared = [({"view": "Graphs"} | start, name, values) for start, name, values in changes]
    return [*changes, ({}, "n_clusters", [3, 5, 7, 9]), ({}, "view", ["Graphs"]), *compared]


def time_explorer(clock) -> None:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    from bigspectral.explore.window import SIZE, Explorer

    class Canvas(FigureCanvasAgg):
        def draw_idle(self) -> None:
            """Leaves drawing to the caller, as a window does."""

    # The first pass loads the compiled kernels and the fonts.
    for changes in (control_changes()[2:7], control_changes()):
        lines, worst = [], [0.0, 0.0]
        for start, name, values in changes:
            canvas = Canvas(Figure(SIZE))
            explorer = Explorer(canvas.figure)
            explorer.set(**start)
            canvas.draw()
            gc.collect()  # Earlier windows are not this one's garbage.
            computed, drawn = [], []
            for value in values:
                began = clock()
                explorer.set(**{name: value})
                computed.append(clock() - began)
                canvas.draw()
                drawn.append(clock() - began)
            cells = [f(t) for t in (computed, drawn) for f in (statistics.median, max)]
            worst = [max(worst[0], *computed), max(worst[1], *drawn)]
            setting = ", ".join(map(str, start.values()))
            lines.append(f"{name:12}{setting:14}" + "".join(f"{1000 * c:9.0f}" for c in cells))
    print(f"{'Milliseconds':26}{'to recompute':>18}{'and to draw':>18}")
    print(f"{'control':12}{'with':14}" + f"{'median':>9}{'worst':>9}" * 2, *lines, sep="\n")
    print(f"{'all':26}{1000 * worst[0]:18.0f}{1000 * worst[1]:18.0f}")


def time_report(store: str) -> None:
    from bigspectral.pipeline.model import Model

    report = Model.load(store).result.report
    with tempfile.TemporaryDirectory() as folder:
        page, began = Path(folder) / "report.html", time.perf_counter()
        output = subprocess.check_output([sys.executable, "-c", REPORT, store, page])
        seconds, size = time.perf_counter() - began, page.stat().st_size
    call, cpu, peak = map(float, output.split())
    fit = sum(report.timings.values())
    figures = {
        "rows": report.n_rows,
        "clusters": report.n_clusters,
        "fit_seconds": round(fit, 2),
        # The fit's own clock leaves out the start of Python and the imports, as this does.
        "report_seconds": round(call, 2),
        "share_of_fit": round(call / fit, 2),
        "process_seconds": round(seconds, 2),
        "process_cpu_seconds": round(cpu, 2),
        "peak_mb": round(peak / 1e6),
        "page_mb": round(size / 1e6, 2),
    }
    print(json.dumps(figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("explorer").add_argument(
        "--cpu", action="store_true", help="count processor time, for a busy machine"
    )
    commands.add_parser("report").add_argument("store")
    arguments = parser.parse_args()
    if arguments.command == "explorer":
        time_explorer(time.process_time if arguments.cpu else time.perf_counter)
    else:
        time_report(arguments.store)


if __name__ == "__main__":
    main()
