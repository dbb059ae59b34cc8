"""Publishes a finished result in a store, and loads one."""

import re
from typing import Any

import numpy as np
import zarr
from zarr.storage import FsspecStore, LocalStore

from bigspectral.blocks import Block, Engine
from bigspectral.pipeline.report import Report
from bigspectral.pipeline.result import Clustering, Result
from bigspectral.pipeline.views import embedding_chunks
from bigspectral.store.checkpoints import Checkpoints, read_step
from bigspectral.store.folder import CREATOR, Folder

FORMAT_VERSION = 1

_ARRAYS = ("labels", "confidence", "eigenvalues", "embedding")
_DRAFTS = "blocks/drafts"
_LABEL_CHUNK = 1 << 20


def finished_attributes(folder: Folder) -> dict[str, Any] | None:
    attributes = folder.attributes() or {}
    return attributes if attributes.get("status") == "complete" else None


def refuse_to_replace(folder: Folder) -> ValueError:
    return ValueError(
        f"{folder} already holds another result. Pass overwrite=True "
        "(--overwrite) to replace it, or choose another path."
    )


def publish(
    result: Result, graph_steps: Checkpoints, result_steps: Checkpoints, key: str, kept: list[str]
) -> None:
    """Make this the store's result. The former one is whole until the last few renames.

    `key` identifies the data and settings. Steps not part of the result or `kept` are deleted.
    """
    folder = graph_steps.folder
    assert folder is not None
    steps = {}
    for name, checkpoints in (
        ("table", graph_steps),
        ("affinity", graph_steps),
        ("spectrum", result_steps),
    ):
        if (value := getattr(result, name)) is not None:
            if not checkpoints.has(name):
                checkpoints.write(name, value)
            steps[name] = f"{checkpoints.key}.{name}"
    names = _write_drafts(graph_steps.engine, folder, result)
    folder.check_claim()
    folder.set_attributes("", {"creator": CREATOR, "status": "unfinished"})
    for name in _ARRAYS:
        folder.remove(name)
        if name in names:
            folder.move(f"{_DRAFTS}/{name}", name)
    attributes = {
        "creator": CREATOR,
        "status": "complete",
        "format_version": FORMAT_VERSION,
        "parameters": result.report.parameters,
        "report": result.report.to_dict(),
        "inertia": result.clustering and result.clustering.inertia,
        "key": key,
        "steps": steps,
    }
    folder.set_attributes("", attributes)
    sweep(folder, kept)


def sweep(folder: Folder, kept: list[str]) -> None:
    """Delete the steps that are neither in the finished result nor start as one of `kept` does."""
    needed = (
        "zarr.json",
        "lock",
        *kept,
        *(finished_attributes(folder) or {}).get("steps", {}).values(),
    )
    # In sorted order a step's record goes before its blocks, so none is ever half there.
    for name in sorted(folder.names("blocks")):
        if not name.startswith(needed):
            folder.remove("blocks", name)


def _zarr_store(folder: Folder, *parts: str) -> Any:
    path = folder.join(*parts)
    return (
        LocalStore(path)
        if folder.is_local
        else FsspecStore.from_mapper(folder.files.get_mapper(path))
    )


def _write_drafts(engine: Engine, folder: Folder, result: Result) -> list[str]:
    folder.remove(_DRAFTS)
    arrays = {"eigenvalues": result.spectrum.values}
    if result.clustering is not None:
        arrays |= {"labels": result.clustering.labels, "confidence": result.clustering.confidence}
    for name, values in arrays.items():
        fill = -1 if name == "labels" else np.nan
        zarr.create_array(
            _zarr_store(folder, _DRAFTS, name),
            data=values,
            chunks=(min(len(values), _LABEL_CHUNK),),
            fill_value=fill,
        )
    chunks, size = embedding_chunks(engine, result)
    shape = result.affinity.layout.n_input, len(result.spectrum.values)
    dtype = engine.collect(_dtype, chunks[:1])[0]
    # Eigenvectors do not compress.
    zarr.create_array(
        _zarr_store(folder, _DRAFTS, "embedding"),
        shape=shape,
        chunks=(size, shape[1]),
        dtype=dtype,
        fill_value=np.nan,
        compressors=None,
    )
    engine.collect(_write_embedding, chunks, range(0, shape[0], size), folder=folder)
    return [*arrays, "embedding"]


def _dtype(chunk: Block) -> np.dtype:
    return chunk["x"].dtype


def _write_embedding(chunk: Block, start: int, folder: Folder) -> None:
    array = zarr.open_array(_zarr_store(folder, _DRAFTS, "embedding"), mode="r+")
    array[start : start + len(chunk["x"])] = chunk["x"]


def load_result(folder: Folder) -> Result:
    """The finished result, with everything large left in the store."""
    if not folder.files.exists(folder.path):
        raise ValueError(f"There is no result at {folder}: the path does not exist.")
    if (folder.attributes() or {}).get("creator") != CREATOR:
        raise ValueError(f"{folder} is not a bigspectral result.")
    if (attributes := finished_attributes(folder)) is None:
        raise ValueError(
            f"The run that wrote {folder} is unfinished. "
            "Repeat the same call or command to resume it."
        )
    if (version := attributes.get("format_version")) != FORMAT_VERSION:
        raise ValueError(
            f"{folder} has format {version}, and this release reads {FORMAT_VERSION}. "
            "Upgrade bigspectral."
        )
    try:
        return _read_result(folder, attributes)
    except (KeyError, TypeError, ValueError, RuntimeError, FileNotFoundError) as error:
        raise ValueError(f"The result in {folder} is damaged: {error}") from error


def _read_result(folder: Folder, attributes: dict[str, Any]) -> Result:
    if not all(re.fullmatch(r"\w+\.\w+", step) for step in attributes["steps"].values()):
        raise ValueError("it names a step outside the store")
    steps = {name: read_step(folder, step) for name, step in attributes["steps"].items()}
    report = Report(
        **{name: value for name, value in attributes["report"].items() if name != "n_clusters"}
    )
    clustering = None
    if report.cluster_sizes:
        labels, confidence = (
            np.asarray(zarr.open_array(_zarr_store(folder, name), mode="r")[:])
            for name in _ARRAYS[:2]
        )
        if (labels >= 0).sum() != sum(report.cluster_sizes):
            raise ValueError("part of the labels is missing")
        clustering = Clustering(
            labels,
            confidence,
            report.cluster_sizes,
            report.conductances,
            attributes["inertia"],
            report.candidates,
            [],
        )
    return Result(steps.get("table"), steps["affinity"], steps["spectrum"], clustering, report)
