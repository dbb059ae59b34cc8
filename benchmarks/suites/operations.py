"""What users do besides `fit`, and `fit` from each file format."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

import bigspectral
from benchmarks import inputs
from benchmarks.bench import Bench
from benchmarks.inputs import Data
from benchmarks.markdown import duration, grid, number, score
from benchmarks.methods import measure_ours
from benchmarks.processes import command_line, isolated, timed
from bigspectral import datasets, metrics


def after_fit(data: Data, operation: str) -> dict:
    """Time an operation on a fitted model. New rows are the last seventh: MNIST's test images."""
    X, truth = data.load(), datasets.read_truth(data.path)
    cut = len(X) * 6 // 7 if operation in ("predict", "transform") else len(X)

    def fit() -> Any:
        return bigspectral.SpectralClustering(10, random_state=0).fit(X[:cut])

    model = fit()
    with tempfile.TemporaryDirectory() as folder:
        model.save(store := Path(folder, "result.zarr"))
        call = {
            "recluster": lambda: model.recluster(5),
            "predict": lambda: model.predict(X[cut:]),
            "transform": lambda: model.transform(X[cut:]),
            "load": lambda: bigspectral.load(store).labels_,
        }[operation]
        call()
        value, figures = timed(call)
    if operation == "predict":
        figures["accuracy"] = metrics.accuracy(truth[cut:], value)
    return figures | {"fit_seconds": timed(fit)[1]["seconds"]}


def operate(bench: Bench, operation: str) -> dict:
    return isolated(after_fit, inputs.mnist(bench), operation)


def _predict_singly(rows: Path) -> dict:
    new, fitted = np.split(np.random.default_rng(0).permutation(np.load(rows))[:25_200], [200])
    model = bigspectral.SpectralClustering(50, metric="cosine", random_state=0).fit(fitted)
    runs = [timed(partial(model.predict, row[None]), repeat=False)[1] for row in new]
    seconds = float(np.median([run["seconds"] for run in runs]))
    return {"seconds": seconds, "fit_seconds": sum(model.report_.timings.values())}


def predict_one(bench: Bench) -> dict | None:
    return bench.embeddings and isolated(_predict_singly, bench.embeddings / "words.npy")


def whole_process(bench: Bench) -> dict:
    data, runs = inputs.mnist(bench), []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            outputs = "-o", Path(folder, "result.zarr"), "--labels", Path(folder, "labels.npy")
            report, figures = command_line("cluster", data.path, "-k", 10, "--seed", 0, *outputs)
            figures |= data.scores(np.load(outputs[-1]))
        runs.append(figures | {"fit_seconds": sum(report["timings"].values())})
    return min(runs, key=lambda run: run["seconds"])


def _write_hdf5(path: Path, rows: np.ndarray) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        file["X"] = rows


def _write_idx(path: Path, rows: np.ndarray) -> None:
    path.write_bytes(np.array([0x802, *rows.shape], ">u4").tobytes() + rows.tobytes())


def _write_table(path: Path, rows: np.ndarray) -> None:
    from pyarrow import csv, parquet, table

    write = csv.write_csv if path.suffix == ".csv" else parquet.write_table
    write(table({f"pixel{i}": column for i, column in enumerate(rows.T.copy())}), path)


WRITERS = {
    "npy": np.save,
    "npz": np.savez_compressed,
    "h5": _write_hdf5,
    "idx": _write_idx,
    "parquet": _write_table,
    "csv": _write_table,
    "mtx": lambda path, rows: io.mmwrite(path, sparse.coo_array(rows)),
}


def from_file(bench: Bench, suffix: str) -> dict:
    data = inputs.mnist(bench).streamed()

    def write(path: Path) -> None:
        images = inputs.stored_rows(data.path)[:]
        WRITERS[suffix](path, images.reshape(len(images), -1))

    if suffix != "zarr":
        data = data.but(source=inputs.cached(bench, f"{data.path.stem}.{suffix}", write))
    return measure_ours(data)


CELLS = {
    **{n: partial(operate, operation=n) for n in ("recluster", "predict", "transform", "load")},
    "predict-one": predict_one,
    "command-line": whole_process,
    **{suffix: partial(from_file, suffix=suffix) for suffix in ("zarr", *WRITERS)},
}


def table(results: dict[str, dict]) -> str:
    operations, formats = [], []
    for name, cell in results.items():
        zarr = results.get("zarr")
        if "fit_seconds" in cell:
            share = number(cell["seconds"] / cell["fit_seconds"], ".2f")
            operations.append([name, duration(cell), share, score(cell, "accuracy")])
        elif zarr:
            same = "yes" if cell["labels"] == zarr["labels"] else "no"
            formats.append([name, duration(cell, zarr), score(cell, "accuracy"), same])
    first = grid(["Operation", "Seconds", "Over the fit's time", "Accuracy"], operations)
    return f"{first}\n\n" + grid(["Format", "Seconds", "Accuracy", "Zarr's labels"], formats)
