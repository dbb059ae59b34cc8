"""Reads the stores of release 0.1.0, which have no checksums, no ids and no hierarchy.

A step there is a tree of that release's classes and fields. It is flattened to the members of
format 2, so nothing here depends on today's classes.
"""

import mmap
import re
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import zarr

from bigspectral.blocks import codec
from bigspectral.blocks.stored import Stored, expecting, plain_name
from bigspectral.pipeline.result import Result
from bigspectral.store.folder import Folder
from bigspectral.store.members import Contents
from bigspectral.store.root_arrays import zarr_store
from bigspectral.store.schema import RESULT, STEPS

#: The members whose names are not those of their fields.
_MEMBERS = {
    "Table.blocks": "rows",
    "Projection.dropped": "dropped_variance",
    "Graph.blocks": "graph",
    "Graph.cuts": "halo_cuts",
    "Graph.gathered": "is_gathered",
    "Components.blocks": "components",
    "Components.masses": "component_masses",
    "Components.volumes": "component_volumes",
    "Affinity.copies": "findable",
    "Affinity.facts": "input",
    "Method.name": "search",
    "Spectrum.values": "eigenvalues",
}
#: Inputs whose rows never had names, so that nothing was lost with the ids.
_NAMELESS = re.compile(r"\.np[yz]$|\.mtx|\.mm\b|idx|ubyte")


class PackedBlock(Stored):
    """A block as one chunk of bytes."""

    def read(self) -> dict[str, np.ndarray]:
        with expecting(chunk := f"{self.path}/c.0"):
            if not self.is_mapped:
                return codec.decode(bytearray(self.files.cat_file(chunk)))
            with Path(chunk).open("rb") as file:
                return codec.decode(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))


# These stores lack the rows' intrinsic dimension, by which `recluster` weighs densities.
_USUAL_DIMENSION = 6.0


def read_result(folder: Folder, attributes: dict[str, Any]) -> Result:
    steps = {name: _read_step(folder, name, step) for name, step in attributes["steps"].items()}
    report = attributes["report"]
    contents = Contents({"report": report})
    if source := report["source"]:
        contents.values["lacks_ids"] = not _NAMELESS.search(PurePath(source["source"]).name)
    if sizes := report["cluster_sizes"]:
        contents.values |= {"sizes": sizes, "inertia": attributes["inertia"], "notes": []}
        contents.values |= {name: report[name] for name in ("conductances", "candidates")}
        for name in ("labels", "confidence"):
            contents.arrays[name] = _read_rows(folder, name, sum(sizes))
    return RESULT.get(contents, **steps)


def _read_rows(folder: Folder, name: str, n_kept: int) -> np.ndarray:
    with expecting(folder.join(name)):
        try:
            values = np.asarray(zarr.open_array(zarr_store(folder, name), mode="r")[:])
        except RuntimeError as error:
            raise ValueError(error) from error
        if np.count_nonzero(values >= 0) < n_kept:
            raise ValueError("part of it is missing")
    return values


def _read_step(folder: Folder, kind: str, step: str) -> Any:
    prefix, contents = folder.join("blocks", plain_name(step)), Contents()
    arrays = PackedBlock(folder.files, f"{prefix}.arrays.0").read()

    def flatten(node: Any, name: str) -> None:
        if "class" in node:
            for field, inner in node["fields"].items():
                flatten(inner, _MEMBERS.get(f"{node['class']}.{field}", field))
        elif "array" in node:
            contents.arrays[name] = arrays[node["array"]]
        elif "blocks" in node:
            paths = (f"{prefix}.{int(node['blocks'])}.{i}" for i in range(node["count"]))
            contents.blocks[name] = [PackedBlock(folder.files, path) for path in paths]
        else:
            contents.values[name] = node["value"]

    with expecting(f"{prefix}/zarr.json"):
        flatten(folder.attributes(f"blocks/{step}"), kind)
    if "n_neighbors" in contents.values.get("chosen", {}):
        contents.values["chosen"]["dimension"] = _USUAL_DIMENSION
    return STEPS[kind].get(contents)
