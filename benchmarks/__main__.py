"""Measures bigspectral beside its peers, or with `tables` writes the results into the docs."""

import argparse
import json
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.methods import PEERS
from benchmarks.publish import publish
from benchmarks.suites import SUITES


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="+", choices=[*SUITES, "tables"], metavar="SUITE", help="%(choices)s")
    add("--only", nargs="+", metavar="CELL", help="run just these cells")
    add("--list", action="store_true", help="print the names of the cells, and stop")
    add("--work", type=Path, metavar="DIR", help="where generated data is kept")
    add("--mnist", type=Path, metavar="DIR", help="MNIST's four files; by default downloaded")
    add("--embeddings", type=Path, metavar="DIR", help="holds words.npy and tokens.npy")
    add("--intents", type=Path, metavar="FILE", help="a .npz of CLINC150's vectors X and intents y")
    add("--networks", type=Path, metavar="DIR", help="holds real networks as .npz, with classes y")
    peers = [*PEERS, "dask-ml"]
    add("--peers", nargs="*", choices=peers, default=peers, help="by default all")
    add("--stop-at", type=float, default=30, metavar="X", help="stop a peer at X times our time")
    add("--scale", type=float, default=1, help="share of the rows; a trial writes only in --work")
    return parser


def run_cell(bench: Bench, suite: str, name: str, cell) -> bool:
    """Measure one cell and merge it into its suite's file. Returns whether that worked."""
    began = time.perf_counter()
    try:
        figures = cell(bench)
    except Exception:
        print(f"{suite} {name} FAILED\n{traceback.format_exc()}", file=sys.stderr)
        return False
    if figures is None:
        print(f"{suite} {name} skipped: its data was not given", flush=True)
    else:
        bench.record(suite, name, figures)
        took = time.perf_counter() - began
        print(f"{suite} {name} ({took:.0f} s) {json.dumps(figures)}", flush=True)
    return True


def main() -> int:
    parser = build_parser()
    options = vars(parser.parse_args())
    suites, only, is_listing = (options.pop(name) for name in ("suites", "only", "list"))
    cells = [
        (suite, name, cell)
        for suite in suites
        if suite != "tables"
        for name, cell in import_module(f"benchmarks.suites.{suite}").CELLS.items()
        if only is None or name in only
    ]
    if unknown := set(only or ()) - {name for _, name, _ in cells}:
        parser.error(f"no cell is named {', '.join(sorted(unknown))}; see --list")
    if is_listing:
        print(*(f"{suite} {name}" for suite, name, _ in cells), sep="\n")
        return 0
    if options["work"] is None and (cells or options["scale"] != 1):
        parser.error("--work is needed")
    bench = Bench(**{k: v.resolve() if isinstance(v, Path) else v for k, v in options.items()})
    worked = [run_cell(bench, *cell) for cell in cells]
    if "tables" in suites:
        publish(bench)
    return int(not all(worked))


if __name__ == "__main__":
    sys.exit(main())
