"""`fit` beside the peers, varying one thing at a time from MNIST with ten clusters."""

import tempfile
from collections.abc import Callable
from functools import partial

from benchmarks import inputs
from benchmarks.bench import Bench
from benchmarks.inputs import Data
from benchmarks.markdown import duration, gigabytes, grid, score
from benchmarks.methods import PEERS, measure, measure_ours, ours
from benchmarks.processes import isolated

INPUTS: dict[str, Callable[[Bench], Data]] = {
    "mnist": inputs.mnist,
    "kmeans": lambda bench: inputs.mnist(bench).but(settings={"assign_labels": "kmeans"}),
    **{f"rows-{n}": partial(inputs.mnist, n_rows=n) for n in (200, 2000, 20_000)},
    "rows-1050000": lambda bench: inputs.digits(bench).streamed(),
    **{f"columns-{d}": partial(inputs.mnist_columns, n_columns=d) for d in (2, 32, 4096)},
    "wide-300": inputs.few_wide_rows,
    "sparse-4096": partial(inputs.documents, n_rows=70_000, n_words=4096),
    "clusters-50": lambda bench: inputs.mnist(bench).but(n_clusters=50),
    "precomputed": lambda bench: inputs.graph(bench, inputs.mnist(bench)),
}


def compare(bench: Bench, name: str) -> dict:
    found = {"bigspectral": measure_ours(data := INPUTS[name](bench))}
    for peer in (peer for peer in PEERS if peer in bench.peers):
        limit = bench.peer_limit(found["bigspectral"]["seconds"])
        try:
            found[peer] = isolated(measure, PEERS[peer], data, limit=limit)
        except RuntimeError as error:
            found[peer] = {"failed": str(error)}
    return found


def first_run(bench: Bench) -> dict:
    with tempfile.TemporaryDirectory() as empty:
        data, env = inputs.mnist(bench), {"NUMBA_CACHE_DIR": empty}
        return {"bigspectral": isolated(measure, ours, data, warm=False, env=env)}


CELLS = {
    **{name: partial(compare, name=name) for name in INPUTS},
    "first-run": first_run,
}


def table(results: dict[str, dict]) -> str:
    methods = ["bigspectral", *PEERS]
    own = {name: cell["bigspectral"] for name, cell in results.items()}
    times = [
        [name, duration(own[name]), *(duration(cell.get(peer), own[name]) for peer in PEERS)]
        for name, cell in results.items()
    ]
    outcomes = [
        [name, *(_outcome(cell.get(method, {})) for method in methods)]
        for name, cell in results.items()
    ]
    first = grid(["Seconds", *methods], times)
    return f"{first}\n\n" + grid(["Accuracy / NMI / peak GB", *methods], outcomes)


def _outcome(figures: dict) -> str:
    if "peak" not in figures:
        return "–"
    return f"{score(figures, 'accuracy')} / {score(figures, 'nmi')} / {gigabytes(figures['peak'])}"
