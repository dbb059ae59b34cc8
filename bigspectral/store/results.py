"""Publishes a finished result in a store, and loads one."""

import uuid
from typing import Any

from bigspectral.blocks import HERE, Engine
from bigspectral.blocks.stored import DamagedError, expecting
from bigspectral.pipeline.result import Result
from bigspectral.store import format_1
from bigspectral.store.checkpoints import Checkpoints
from bigspectral.store.folder import CREATOR, LOCK, Folder
from bigspectral.store.root_arrays import root_array_names, verify_root_arrays, write_root_arrays
from bigspectral.store.schema import FORMAT_VERSION
from bigspectral.store.steps import is_sound, read_step, step_group, write_step


def finished_attributes(folder: Folder) -> dict[str, Any] | None:
    attributes = folder.attributes() or {}
    return attributes if attributes.get("status") == "complete" else None


def result_steps(folder: Folder) -> list[str]:
    """The steps of the result that `load_result` would give; none if there is no result."""
    return list((folder.attributes() or {}).get("steps", {}).values())


def refuse_to_replace(folder: Folder) -> ValueError:
    return ValueError(
        f"{folder} already holds another result. Pass overwrite=True "
        "(--overwrite) to replace it, or choose another path."
    )


def publish(
    result: Result, graph_steps: Checkpoints, later_steps: Checkpoints, key: str, kept: list[str]
) -> None:
    """Make this the store's result. One write of the root's attributes replaces the former one.

    `key` identifies the data and settings. Steps not part of the result or `kept` are deleted.
    """
    engine, folder = graph_steps.engine, graph_steps.folder
    assert folder is not None
    steps = {}
    for name in ("ids", "table", "affinity", "spectrum"):
        checkpoints = later_steps if name == "spectrum" else graph_steps
        if (value := getattr(result, name)) is not None:
            steps[name] = checkpoints.step(name)
            if not checkpoints.has(name):
                # The ids are in this process, and would gain nothing by going through a cluster.
                write_step(HERE if name == "ids" else engine, folder, steps[name], value)
    _make_current(engine, folder, result, steps, key)
    sweep(folder, kept)


def amend(engine: Engine, folder: Folder, result: Result) -> None:
    """Store a new report for the folder's own result, leaving its large steps as they are."""
    with folder.claim():
        root = folder.attributes() or {}
        if root.get("report", {}).get("timings") != result.report.timings:
            raise refuse_to_replace(folder)
        former = root["steps"].pop("result")
        _make_current(engine, folder, result, root["steps"], root["key"])
        folder.remove_steps(lambda step: step == former)


def _make_current(
    engine: Engine, folder: Folder, result: Result, steps: dict[str, str], key: str
) -> None:
    last = f"{uuid.uuid4().hex[:16]}.result"
    write_step(engine, folder, last, result, steps=steps)
    root = {"creator": CREATOR, "format_version": FORMAT_VERSION, "key": key}
    root["steps"] = steps | {"result": last}
    folder.set_attributes("", root | {"status": "unfinished"})
    write_root_arrays(engine, folder, result)
    copies = {
        "parameters": result.report.parameters,
        "report": result.report.to_dict(),
        "inertia": result.clustering and result.clustering.inertia,
    }
    folder.set_attributes("", root | {"status": "complete"} | copies, root_array_names(result))


def sweep(folder: Folder, kept: list[str]) -> None:
    """Delete the steps that are neither in the result nor start as one of `kept` does."""
    needed = (*kept, *result_steps(folder))
    folder.remove_steps(lambda step: not step.startswith(needed))


def load_result(folder: Folder) -> Result:
    """The store's result, with everything large left in the store. It opens nothing else."""
    if not folder.files.exists(folder.path):
        raise ValueError(f"There is no result at {folder}: the path does not exist.")
    while True:
        attributes = folder.attributes()
        try:
            return _read_result(folder, attributes or {})
        except DamagedError:
            # Otherwise a writer replaced the result while it was being read.
            if folder.attributes() == attributes:
                raise


def _read_result(folder: Folder, attributes: dict[str, Any]) -> Result:
    is_ours, version = attributes.get("creator") == CREATOR, attributes.get("format_version")
    if not is_ours and not folder.files.exists(folder.join(LOCK, "zarr.json")):
        raise ValueError(f"{folder} is not a bigspectral result.")
    is_complete = attributes.get("status") == "complete"
    if not is_complete and "steps" not in attributes and (is_ours or folder.names() == ["blocks"]):
        raise ValueError(
            f"The run that wrote {folder} is unfinished. "
            "Repeat the same call or command to resume it."
        )
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(
            f"{folder} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade bigspectral."
        )
    with expecting(folder.join("zarr.json")):
        if not is_ours:
            raise ValueError("it cannot be read")
        if version == 1:
            return format_1.read_result(folder, attributes)
        last = attributes["steps"]["result"]
        steps = step_group(folder, last).record["steps"]
        result = read_step(folder, last, **{n: read_step(folder, s) for n, s in steps.items()})
    if is_complete:
        verify_root_arrays(folder, result, large_too=False)
    return result


def is_intact(engine: Engine, folder: Folder) -> bool:
    """Whether every checksum of the result holds, in what is otherwise read on first use too."""
    try:
        verify_root_arrays(folder, load_result(folder), large_too=True)
    except DamagedError:
        return False
    return all(is_sound(engine, folder, step) for step in result_steps(folder))
