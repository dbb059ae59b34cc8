"""The command line under a memory limit."""

import os
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import psutil

import bigspectral
from benchmarks import inputs
from benchmarks.bench import Bench
from benchmarks.inputs import Data
from benchmarks.markdown import duration, gigabytes, grid, number, ratios, score
from benchmarks.methods import Outcome, measure
from benchmarks.processes import command_line, isolated
from bigspectral import datasets
from bigspectral.datasets.storage import write_blocks

_PROBES = 128
_CHUNK_ROWS = 1 << 15
_DISK_SECONDS = 1


def limited(
    bench: Bench,
    make: Callable[[Bench], Data],
    limit: float | None = 1e9,
    is_cold: bool = False,
    checks_recall: bool = False,
) -> dict:
    data = make(bench)
    settings = data.settings | ({"memory-limit": int(limit)} if limit else {})
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=bench.work))
        store, labels = Path(folder, "result.zarr"), Path(folder, "labels.npy")
        disk = stack.enter_context(disk_use(Path(folder)))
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
        "disk": max(disk),
        "estimate": report["plan"]["peak"],
        "recall": report["neighbor_recall"],
        "stages": report["timings"],
    }


@contextmanager
def disk_use(folder: Path) -> Iterator[list[int]]:
    """Readings of the bytes in the folder and in the nameless files of this process's children."""
    readings, is_done = [0], threading.Event()

    def read() -> int:
        opened = (Path(f"/proc/{child.pid}/fd").iterdir() for child in psutil.Process().children())
        nameless = (s for s in map(os.stat, chain(*opened)) if not s.st_nlink)
        scratch = 512 * sum({stat.st_ino: stat.st_blocks for stat in nameless}.values())
        # Walking a large store in Python would take a sixth of a core from the fit.
        listed = subprocess.run(["du", "-sk", folder], capture_output=True, check=False)
        return scratch + 1024 * int(listed.stdout.split()[0])

    def watch() -> None:
        while not is_done.wait(_DISK_SECONDS):
            with suppress(OSError, IndexError):  # Files come and go.
                readings.append(read())

    threading.Thread(target=watch).start()
    try:
        yield readings
    finally:
        is_done.set()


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


def touching(bench: Bench, n_rows: int) -> Data:
    """32 byte columns in 100 Gaussian clusters of sizes 30 to 1, the nearest about 6 σ apart."""
    centers, sizes = np.random.default_rng(0).normal(128, 14, (100, 32)), np.geomspace(30, 1, 100)

    def block(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([1, start])
        labels = rng.choice(100, stop - start, p=sizes / sizes.sum())
        rows = centers[labels] + 12 * rng.standard_normal((stop - start, 32), np.float32)
        return rows.round().clip(0, 255).astype(np.uint8), labels

    write = partial(write_blocks, n_rows=bench.rows(n_rows), make_block=block)
    path = inputs.cached(bench, f"touching-{n_rows}.zarr", write)
    return Data(path, path, 100, {"n-components": 0})


def planted(bench: Bench, k: int) -> Data:
    """256 float16 columns in 100,000 separate clusters of sizes 8 to 1, in 100 larger groups."""
    rng, n_clusters = np.random.default_rng(0), bench.rows(100_000)
    centers = 0.5 * rng.standard_normal((n_clusters, 256), np.float32)
    centers += rng.standard_normal((100, 256), np.float32)[np.arange(n_clusters) % 100]
    sizes = np.geomspace(8, 1, n_clusters)
    labels = rng.choice(n_clusters, bench.rows(5 * 10**6), p=sizes / sizes.sum())

    def block(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        noise = np.random.default_rng([1, start]).standard_normal((stop - start, 256), np.float32)
        return (centers[labels[start:stop]] + 0.2 * noise).astype(np.float16), labels[start:stop]

    write = partial(write_blocks, n_rows=len(labels), make_block=block)
    path = truth = inputs.cached(bench, "planted.zarr", write)
    if k == 100:
        groups = np.zeros((len(labels), 1), np.uint8), labels % 100
        truth = inputs.cached(bench, "groups.zarr", lambda at: datasets.write_labelled(at, *groups))
    return Data(path, truth, min(k, n_clusters))


def textbook(bench: Bench) -> Data:
    settings = {"neighbor-search": "nndescent", "assign-labels": "kmeans"}
    return inputs.digits(bench).but(settings=settings)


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
    "textbook-1m": _cell(textbook, limit=1.2e9),
    "textbook-nothing-compiled": _cell(textbook, limit=1.2e9, is_cold=True),
    "touching-1m": _cell(touching, 10**6, limit=16e9),
    "touching-4m": _cell(touching, 4 * 10**6, limit=1e9),
    "touching-100m": _cell(touching, 10**8, limit=16e9),
    "moons-20m": _cell(inputs.moons, 2 * 10**7, limit=4e9),
    "planted-100": _cell(planted, 100, limit=4e9),
    "planted-100000": _cell(planted, 100_000, limit=4e9),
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
            *(gigabytes(cell.get(key)) for key in ("limit", "peak", "disk")),
            number(cell["estimate"] / cell["peak"] - 1 if "estimate" in cell else None, "+.0%"),
            *(score(cell, key) for key in ("accuracy", "nmi", "recall")),
        ]
        for name, cell in results.items()
    ]
    header = ["Cell", "Size", "Seconds", "Limit, GB", "Peak, GB", "Disk, GB", "Plan's error"]
    per_row = {n: {"seconds": c["seconds"] / c.get("shape", [1])[0]} for n, c in results.items()}
    pairs = {
        "Time under 1 GB over the time with no limit": ("digits-1m", "digits-1m-unlimited"),
        "Time per row at ten million rows over that at one million": ("digits-10m", "digits-1m"),
        "Time per row at 100 million rows over that at one million": (
            "touching-100m",
            "touching-1m",
        ),
        "Time for 100,000 clusters over that for 100": ("planted-100000", "planted-100"),
        "Time for 500 clusters over that for 10": ("vectors-500", "vectors-10"),
    }
    notes = [
        f"\n- Recall in the original columns, {name}: {score(cell, 'original_recall')}"
        for name, cell in results.items()
        if "original_recall" in cell
    ]
    first = grid([*header, "Accuracy", "NMI", "Recall"], rows)
    return f"{first}\n\n{ratios(per_row, pairs)}{''.join(notes)}"
