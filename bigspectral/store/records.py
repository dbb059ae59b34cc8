"""Frozen results as JSON plus blocks. Only the classes listed here are ever built from a store."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from bigspectral.blocks import Block, Blocks, Ref
from bigspectral.graph.blocked import Graph
from bigspectral.graph.components import Components
from bigspectral.neighbors.finding import Method
from bigspectral.neighbors.projection import Projection
from bigspectral.neighbors.table import Table
from bigspectral.neighbors.visits import Rule
from bigspectral.pipeline.result import Affinity, Clustering, Layout
from bigspectral.spectrum.eigenpairs import Spectrum
from bigspectral.spectrum.lobpcg import Iterate

_KINDS = (
    Affinity,
    Clustering,
    Components,
    Graph,
    Iterate,
    Layout,
    Method,
    Projection,
    Rule,
    Spectrum,
    Table,
)
_CLASSES = {kind.__name__: kind for kind in _KINDS}


def _is_blocks(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], Ref)


def encode(value: Any, arrays: Block, families: list[Blocks]) -> Any:
    """JSON for the value, adding its arrays and lists of blocks to the given collections."""
    if is_dataclass(value):
        members = {f.name: encode(getattr(value, f.name), arrays, families) for f in fields(value)}
        return {"class": type(value).__name__, "fields": members}
    if isinstance(value, np.ndarray):
        arrays[name := str(len(arrays))] = value
        return {"array": name}
    if _is_blocks(value):
        families.append(value)
        return {"blocks": len(families) - 1, "count": len(value)}
    return {"value": value}


def decode(record: Any, arrays: Block, family: Callable[[int, int], Blocks]) -> Any:
    if "class" in record:
        members = {
            name: decode(member, arrays, family) for name, member in record["fields"].items()
        }
        return _CLASSES[record["class"]](**members)
    if "array" in record:
        return np.array(arrays[record["array"]])
    return family(record["blocks"], record["count"]) if "blocks" in record else record["value"]


def map_blocks(value: Any, change: Callable[[Blocks], Blocks]) -> Any:
    """The value with each list of blocks changed, in the order in which `encode` meets them."""
    if is_dataclass(value) and not isinstance(value, type):
        return replace(
            value, **{f.name: map_blocks(getattr(value, f.name), change) for f in fields(value)}
        )
    return change(value) if _is_blocks(value) else value
