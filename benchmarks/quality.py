"""Cluster quality on labelled data, beside other methods, all with default settings.

Runs each suite whose folder is given, keeps the figures in benchmarks/results/quality.json, and
rewrites the tables of docs/quality.md, which describes the folders. Figures that a run does not
measure are kept. With no folder, only the tables are rewritten.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

from benchmarks.bench import ROOT
from benchmarks.markdown import fill
from benchmarks.quality_data import Case
from benchmarks.quality_ours import GIVEN
from benchmarks.quality_peers import PEERS
from benchmarks.quality_scores import scores
from benchmarks.quality_suites import SUITES, Suite
from benchmarks.quality_tables import Results, tables

RESULTS = Path("benchmarks", "results", "quality.json")
PAGE = Path("docs", "quality.md")


def measure(suite: Suite, case: Case, methods: list[str]) -> dict[str, dict]:
    peers = [name for name in suite.peers if name in methods or "peers" in methods]
    figures = {name: scores(case.y, [PEERS[name](case)]) for name in peers}
    return figures | (suite.ours(case) if GIVEN in methods else {})


def save(results: Results, home: Path) -> None:
    """Write the results, a line for each set, and the page."""
    suites = []
    for suite, sets in results.items():
        lines = [f"{json.dumps(name)}:{json.dumps(sets[name], separators=',:')}" for name in sets]
        suites.append(f'"{suite}":{{\n' + ",\n".join(lines) + "\n}")
    _write(home / RESULTS, "{" + ",\n".join(suites) + "}\n")
    page = (ROOT / PAGE).read_text("utf-8")
    for name, text in tables(results).items():
        page = fill(page, name, text)
    _write(home / PAGE, page)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, help="the field, classic and shape sets, and MNIST")
    add("--further", type=Path, help="further field sets and shapes")
    add("--held", type=Path, help="the held-out field sets and shapes")
    add("--fashion", type=Path, help="Fashion-MNIST's four files")
    add("--suites", nargs="+", choices=list(SUITES), default=list(SUITES))
    add("--methods", nargs="+", choices=[GIVEN, "peers", *PEERS], default=[GIVEN])
    add("--home", type=Path, default=ROOT, help="where to write the results and page, for a trial")
    options = parser.parse_args()
    for name in {suite.folder for suite in SUITES.values()}:
        if (folder := getattr(options, name)) and not folder.is_dir():
            parser.error(f"--{name}: {folder} is not a folder")
    return options


def main() -> None:
    options = _options()
    # The peers warn about every disconnected graph.
    warnings.filterwarnings("ignore", module="sklearn")
    results = json.loads((ROOT / RESULTS).read_text("utf-8"))
    for name in options.suites:
        suite, start = SUITES[name], time.perf_counter()
        if folder := getattr(options, suite.folder):
            for case in suite.sets(folder):
                kept = results.setdefault(name, {}).setdefault(case.name, {})
                kept |= {"classes": case.n_classes} | measure(suite, case, options.methods)
                save(results, options.home)
            print(f"{name}: {time.perf_counter() - start:.0f} s", flush=True)
    save(results, options.home)


if __name__ == "__main__":
    main()
