"""`fit` beside the peers, varying one thing at a time from MNIST with ten clusters."""

import tempfile
from collections.abc import Callable
from functools import partial

from benchmarks import inputs
from benchmarks.bench import Bench
from benchmarks.inputs import Data
from benchmarks.markdown import duration, gigabytes, grid, ratios, score
from benchmarks.methods import PEERS, measure, measure_ours, ours
from benchmarks.processes import isolated

INPUTS: dict[str, Callable[[Bench], Data | None]] = {
    "mnist": inputs.mnist,
    "kmeans": lambda bench: inputs.mnist(bench).but(settings={"assign_labels": "kmeans"}),
    **{f"rows-{n}": partial(inputs.mnist, n_rows=n) for n in (200, 2000, 20_000)},
    "rows-105000": lambda bench: inputs.digits(bench, 105_000).streamed(),
    "rows-1050000": lambda bench: inputs.digits(bench).streamed(),
    **{f"columns-{d}": partial(inputs.mnist_columns, n_columns=d) for d in (2, 32, 4096)},
    "sparse-784": inputs.sparse_mnist,
    "sparse-4096": partial(inputs.documents, n_rows=70_000, n_words=4096),
    **{
        f"clusters-{k}": lambda bench, k=k: inputs.mnist(bench).but(n_clusters=k)
        for k in (2, 50, 500)
    },
    "precomputed": lambda bench: inputs.graph(bench, inputs.mnist(bench)),
    "fashion": inputs.fashion,
    "embeddings": inputs.embeddings,
}


def compare(bench: Bench, name: str) -> dict | None:
    if (data := INPUTS[name](bench)) is None:
        return None
    found = {"bigspectral": measure_ours(data)}
    for peer in bench.peers:
        if peer == "dask-ml" and data.path.suffix == ".npz":
            continue
        is_headline = (name, peer) == ("mnist", "scikit-learn")
        limit = 0 if is_headline else bench.peer_limit(found["bigspectral"]["seconds"])
        try:
            found[peer] = isolated(measure, PEERS[peer], data, limit=limit)
        except RuntimeError as error:
            found[peer] = {"failed": str(error)}
    return found


def first_run(bench: Bench) -> dict:
    with tempfile.TemporaryDirectory() as empty:
        data, env = inputs.mnist(bench), {"NUMBA_CACHE_DIR": empty}
        return {"bigspectral": isolated(measure, ours, data, warm=False, env=env)}


def threads(bench: Bench, count: int) -> dict:
    data = inputs.digits(bench).streamed().but(settings={"n_jobs": count})
    return {"bigspectral": measure_ours(data)}


CELLS = {
    **{name: partial(compare, name=name) for name in INPUTS},
    "first-run": first_run,
    "threads-1": partial(threads, count=1),
    "threads-2": partial(threads, count=2),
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
    pairs = {
        "Ten times the rows, over 105,000": ("rows-1050000", "rows-105000"),
        "One thread over two": ("threads-1", "threads-2"),
    }
    parts = grid(["Seconds", *methods], times), ratios(own, pairs)
    return "\n\n".join([*parts, grid(["Accuracy / NMI / peak GB", *methods], outcomes)])


def _outcome(figures: dict) -> str:
    if "peak" not in figures:
        return "–"
    return f"{score(figures, 'accuracy')} / {score(figures, 'nmi')} / {gigabytes(figures['peak'])}"
