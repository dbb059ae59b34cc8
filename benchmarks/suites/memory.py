"""The command line under a memory limit."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import bigspectral
from benchmarks import inputs
from benchmarks.bench import Bench
from benchmarks.inputs import Data
from benchmarks.markdown import duration, gigabytes, grid, number, ratios, score
from benchmarks.methods import Outcome, measure
from benchmarks.processes import command_line, isolated

_PROBES = 128
_CHUNK_ROWS = 1 << 15


def limited(
    bench: Bench,
    make: Callable[[Bench], Data],
    limit: float | None = 1e9,
    is_cold: bool = False,
    checks_recall: bool = False,
) -> dict:
    data = make(bench)
    settings = data.settings | ({"memory-limit": int(limit)} if limit else {})
    with tempfile.TemporaryDirectory(dir=bench.work) as folder:
        store, labels = Path(folder, "result.zarr"), Path(folder, "labels.npy")
        report, figures = command_line(
            *("cluster", data.path, "-k", data.n_clusters, "--seed", 0),
            *("-o", store, "--labels", labels),
            *(f"--{name}={value}" for name, value in settings.items()),
            env={"NUMBA_CACHE_DIR": str(Path(folder, "kernels"))} if is_cold else {},
        )
        figures |= data.scores(np.load(labels))
        if checks_recall:
            figures["original_recall"] = isolated(recall_in_original_columns, data, store)
    return figures | {
        "shape": [report["n_rows"], report["n_features"]],
        "limit": limit,
        "estimate": report["plan"]["peak"],
        "recall": report["neighbor_recall"],
        "stages": report["timings"],
    }


def recall_in_original_columns(data: Data, store: Path, k: int = 10) -> float:
    """The share of sampled rows' exact neighbours that the stored graph joins them to."""
    rows = inputs.stored_rows(data.path)
    probes = np.sort(np.random.default_rng(0).choice(rows.shape[0], _PROBES, replace=False))
    queries = rows.oindex[probes].reshape(_PROBES, -1).astype(np.float32)
    numbers, distances = [], []
    for start in range(0, rows.shape[0], _CHUNK_ROWS):
        chunk = rows[start : start + _CHUNK_ROWS].reshape(-1, queries.shape[1]).astype(np.float32)
        # Squared distances, less each query's own constant.
        squares = (-2 * queries) @ chunk.T + np.einsum("ij,ij->i", chunk, chunk)
        own = np.flatnonzero((probes >= start) & (probes < start + len(chunk)))
        squares[own, probes[own] - start] = np.inf
        best = np.argpartition(squares, min(k, len(chunk) - 1))[:, :k]
        numbers.append(start + best)
        distances.append(np.take_along_axis(squares, best, 1))
    nearest = np.take_along_axis(np.hstack(numbers), np.hstack(distances).argsort()[:, :k], 1)
    edges = bigspectral.load(store).sample(np.append(probes, nearest)).affinity
    joined = edges[np.arange(_PROBES).repeat(k), _PROBES + np.arange(nearest.size)]
    return float(np.mean(joined > 0))


def vectors(bench: Bench, k: int) -> Data:
    return inputs.blobs(bench, 10**6, 768, k).but(settings={"metric": "cosine"})


def mini_batch_kmeans(X: np.ndarray, data: Data) -> Outcome:
    from sklearn.cluster import MiniBatchKMeans
    from sklearn.preprocessing import normalize

    model = MiniBatchKMeans(data.n_clusters, n_init=3, random_state=0)
    return model.fit_predict(normalize(X, copy=False)), {}


def _cell(make: Callable, *args: object, **options: object) -> Callable[[Bench], dict]:
    return partial(limited, make=lambda bench: make(bench, *args), **options)


CELLS = {
    "digits-1m-unlimited": _cell(inputs.digits, limit=None),
    "digits-1m": _cell(inputs.digits),
    "digits-10m": _cell(inputs.digits, 10**7, limit=4e9, checks_recall=True),
    "moons-20m": _cell(inputs.moons, 2 * 10**7, limit=4e9),
    "vectors-10": _cell(vectors, 10, limit=4e9),
    "vectors-500": _cell(vectors, 500, limit=4e9),
    "vectors-500-kmeans": lambda bench: isolated(
        measure, mini_batch_kmeans, vectors(bench, 500).streamed(), warm=False
    ),
    "wide": _cell(partial(inputs.digits, is_wide=True), 300_000),
    "narrow": _cell(inputs.moons, 10**6),
    "sparse": _cell(inputs.documents, 300_000, 50_000),
    "graph": _cell(lambda bench: inputs.graph(bench, inputs.digits(bench))),
    "clusters-200": _cell(inputs.blobs, 300_000, 32, 200),
    "sorted": _cell(inputs.sorted_digits),
    "nothing-compiled": _cell(inputs.digits, is_cold=True),
}


def table(results: dict[str, dict]) -> str:
    rows = [
        [
            name + "*" * cell.get("compiled", False),
            " × ".join(f"{size:,}" for size in cell.get("shape", ())) or "–",
            duration(cell),
            *(gigabytes(cell.get(key)) for key in ("limit", "peak")),
            number(cell["estimate"] / cell["peak"] - 1 if "estimate" in cell else None, "+.0%"),
            *(score(cell, key) for key in ("accuracy", "nmi", "recall")),
        ]
        for name, cell in results.items()
    ]
    header = ["Cell", "Size", "Seconds", "Limit, GB", "Peak, GB", "Plan's error"]
    per_row = {n: {"seconds": c["seconds"] / c.get("shape", [1])[0]} for n, c in results.items()}
    pairs = {
        "Time under 1 GB over the time with no limit": ("digits-1m", "digits-1m-unlimited"),
        "Time per row at ten million rows over that at one million": ("digits-10m", "digits-1m"),
        "Time for 500 clusters over that for 10": ("vectors-500", "vectors-10"),
    }
    notes = [
        f"\n- Recall in the original columns, {name}: {score(cell, 'original_recall')}"
        for name, cell in results.items()
        if "original_recall" in cell
    ]
    first = grid([*header, "Accuracy", "NMI", "Recall"], rows)
    return f"{first}\n\n{ratios(per_row, pairs)}{''.join(notes)}"
