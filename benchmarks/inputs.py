"""The data sets, each generated once into the work folder."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage, sparse

import bigspectral
from benchmarks.bench import Bench
from bigspectral import datasets, metrics
from bigspectral.outputs.atomic import replacing

MILLION = 1_050_000


@dataclass(frozen=True)
class Data:
    """A Zarr group or a sparse .npz file, and the settings that it calls for."""

    path: Path
    #: A Zarr group with the true labels, if there are any.
    truth: Path | None
    n_clusters: int = 10
    settings: dict[str, Any] = field(default_factory=dict)
    #: The file that a fit reads on the clock; with None, the rows are already in memory.
    source: Path | None = None

    def but(self, **changes: Any) -> Data:
        return replace(self, **changes)

    def streamed(self) -> Data:
        return replace(self, source=self.path)

    def load(self, n_rows: int | None = None) -> Any:
        """The first rows as float32. Of a graph, a path joins them so that they stay connected."""
        if self.path.suffix == ".zarr":
            rows = stored_rows(self.path)[:n_rows]
            return rows.reshape(len(rows), -1).astype(np.float32, copy=False)
        rows = sparse.load_npz(self.path)
        if n_rows is None or self.settings.get("affinity") != "precomputed":
            return rows if n_rows is None else rows[:n_rows]
        part = rows[:n_rows, :n_rows]
        return part + sparse.diags_array(
            [1, 1], offsets=[-1, 1], shape=part.shape, dtype=part.dtype
        )

    def scores(self, labels: np.ndarray) -> dict[str, float]:
        from sklearn.metrics import normalized_mutual_info_score

        if self.truth is None:
            return {}
        truth = datasets.read_truth(self.truth)
        nmi = {"nmi": float(normalized_mutual_info_score(truth, labels))}
        # Matching needs the whole table of classes by clusters.
        return (
            nmi if self.n_clusters > 1000 else nmi | {"accuracy": metrics.accuracy(truth, labels)}
        )


def stored_rows(path: Path) -> Any:
    import zarr

    return zarr.open_array(path, path="X", mode="r")


def cached(bench: Bench, name: str, write: Callable[[Path], Any]) -> Path:
    """The file of that name, written first if it is missing."""
    path = bench.work / f"scale-{bench.scale:g}" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            write(draft)
    return path


def _labelled(bench: Bench, name: str, make: Callable[[], tuple]) -> Data:
    return _generated(bench, name, lambda path: datasets.write_labelled(path, *make()))


def _generated(bench: Bench, name: str, write: Callable[[Path], Any], k: int = 10) -> Data:
    path = cached(bench, f"{name}.zarr", write)
    return Data(path, path, k)


def _images(bench: Bench, n_rows: int) -> tuple:
    images, labels = datasets.load_mnist(bench.mnist)
    return images[: bench.rows(n_rows)], labels[: bench.rows(n_rows)]


def _enlarged(bench: Bench, n_rows: int = 70_000) -> tuple:
    """MNIST at 64 × 64 pixels."""
    images, labels = _images(bench, n_rows)
    zoom = ndimage.zoom(np.eye(28, dtype=np.float32), (64 / 28, 1), order=1)
    return (zoom @ images @ zoom.T).astype(np.uint8), labels


def mnist(bench: Bench, n_rows: int = 70_000) -> Data:
    return _labelled(bench, f"mnist-{n_rows}", lambda: _images(bench, n_rows))


def intents(bench: Bench) -> Data | None:
    """Sentence embeddings of 150 intents, with −1 for the queries that are out of scope."""
    if bench.intents is None:
        return None
    with np.load(bench.intents) as file:
        data = _labelled(bench, "intents", lambda: (file["X"].astype(np.float32), file["y"]))
    return data.but(n_clusters=150, settings={"metric": "cosine"})


def mnist_columns(bench: Bench, n_columns: int) -> Data:
    """MNIST's leading principal components, or for 4,096 its enlarged images."""
    from sklearn.decomposition import PCA

    def reduced() -> tuple:
        data = mnist(bench)
        rows = PCA(n_columns, random_state=0).fit_transform(data.load())
        return rows, datasets.read_truth(data.path)

    make = reduced if n_columns < 784 else lambda: _enlarged(bench)
    return _labelled(bench, f"mnist-columns-{n_columns}", make)


def few_wide_rows(bench: Bench) -> Data:
    return _labelled(bench, "mnist-wide-300", lambda: _enlarged(bench, 300))


def _sparse(bench: Bench, data: Data, kind: str, make: Callable[[], Any]) -> Data:
    def write(path: Path) -> None:
        sparse.save_npz(path, sparse.csr_array(make(), dtype=np.float32), compressed=False)

    return data.but(path=cached(bench, f"{data.path.stem}-{kind}.npz", write))


def documents(bench: Bench, n_rows: int, n_words: int) -> Data:
    """Unit rows of 60 words each, from ten topics that rank a Zipf vocabulary differently."""
    from sklearn.preprocessing import normalize

    def draw() -> tuple:
        rng, n = np.random.default_rng(0), bench.rows(n_rows)
        topics, frequencies = rng.integers(10, size=n), 1 / np.arange(10, 10 + n_words)
        ranks = rng.choice(n_words, (n, 60), p=frequencies / frequencies.sum())
        rankings = np.array([rng.permutation(n_words) for _ in range(10)], np.int32)
        return rankings[topics[:, None], ranks], topics

    def count() -> Any:
        words = stored_rows(data.path)[:]
        places = np.arange(len(words), dtype=np.int32).repeat(words.shape[1]), words.ravel()
        return normalize(sparse.csr_array((np.ones(words.size), places), (len(words), n_words)))

    data = _labelled(bench, f"documents-{n_rows}-{n_words}", draw)
    return _sparse(bench, data, "counts", count)


def graph(bench: Bench, data: Data) -> Data:
    """The default neighbour graph of other data."""
    made = _sparse(
        bench, data, "graph", lambda: bigspectral.build_affinity(data.path, random_state=0)
    )
    return made.but(settings={"affinity": "precomputed"})


def digits(bench: Bench, n_rows: int = MILLION, is_wide: bool = False) -> Data:
    def write(path: Path) -> None:
        images = _enlarged(bench) if is_wide else datasets.load_mnist(bench.mnist)
        datasets.write_warped_digits(path, bench.rows(n_rows), digits=images)

    return _generated(bench, f"digits-{n_rows}{'-wide' * is_wide}", write)


def sorted_digits(bench: Bench) -> Data:
    def make() -> tuple:
        path = digits(bench).path
        labels = datasets.read_truth(path)
        order = np.argsort(labels, kind="stable")
        return stored_rows(path)[:][order], labels[order]

    return _labelled(bench, "digits-sorted", make)


def moons(bench: Bench, n_rows: int) -> Data:
    return _generated(
        bench, f"moons-{n_rows}", lambda path: datasets.write_moons(path, bench.rows(n_rows)), 2
    )


def blobs(bench: Bench, n_rows: int, n_columns: int, k: int) -> Data:
    def write(path: Path) -> None:
        datasets.write_blobs(path, bench.rows(n_rows), n_features=n_columns, n_clusters=k)

    return _generated(bench, f"blobs-{n_rows}-{n_columns}-{k}", write, k)
