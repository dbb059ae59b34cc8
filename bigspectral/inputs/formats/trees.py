"""Trees of named arrays: what Zarr stores, HDF5 files and xarray's data sets have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bigspectral.inputs.dense import ArrayRows, Axes
from bigspectral.inputs.errors import InputError
from bigspectral.inputs.rows import Rows, as_ids
from bigspectral.inputs.values import Packing

#: Links can make a tree endless.
_MAX_DEPTH = 8


def is_array(node: Any) -> bool:
    return hasattr(node, "shape")


def sparse_layout(node: Any) -> str | None:
    """How a group stores a sparse matrix, if it does."""
    if node is None or is_array(node):
        return None
    if "MATLAB_sparse" in node.attrs:
        return "matlab"
    layout = node.attrs.get("encoding-type", node.attrs.get("h5sparse_format"))
    if layout is None and "indptr" in node and "barcodes" in node:
        return "cell_ranger"
    return layout[:3] if layout in ("csr_matrix", "csc_matrix", "csr", "csc") else None


class Tree(ABC):
    """A group and all below it. Nodes are the format's own objects, found by path."""

    def __init__(self, root: Any, name: str) -> None:
        self.root, self.name = root, name

    def node(self, path: str) -> Any:
        """The array or group at this path, or None."""
        if not (path := path.strip("/")):
            return self.root
        return None if is_array(self.root) else self.root.get(path)

    def array(self, path: str) -> Any:
        """The array at this path, ready to slice."""
        if not is_array(node := self.node(path)):
            raise InputError(f"{self.name} is incomplete: it has no array {path!r}.")
        return node

    def entries(self, path: str) -> Any:
        """As `array`, for a part of a sparse matrix."""
        return self.array(path)

    def rows(self, path: str, axes: Axes) -> Rows:
        return ArrayRows(self.array(path), axes, self.packing(self.node(path)))

    def attributes(self, array: Any) -> Mapping[str, Any]:
        return array.attrs

    def packing(self, array: Any) -> Packing | None:
        return Packing.declared(self.attributes(array), array.dtype)

    @abstractmethod
    def dims(self, array: Any) -> Sequence[str] | None:
        """The names of an array's dimensions, if it has them."""

    def coordinate(self, path: str) -> np.ndarray | None:
        """The decoded values along the dimension that has this path, if any are stored."""
        node = self.node(path)
        if not is_array(node) or len(node.shape) != 1:
            return None
        values = np.asarray(self.array(path)[:])
        if values.dtype.kind in "OST":
            return as_ids(values)
        packing = self.packing(node) if values.dtype.kind in "iuf" else None
        return packing.unpack(values) if packing and packing.scaling else values

    def column(self, path: str, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Part of a column of names, as `Rows.ids` gives them."""
        if is_array(node := self.node(path)) and "categories" not in node.attrs:
            return as_ids(self.array(path)[start:stop])
        if not is_array(node) and "values" in node and not self.array(f"{path}/mask")[:].any():
            return self.column(f"{path}/values", start, stop)
        # Only here, as importing it takes as long as a small fit.
        from anndata.io import read_elem

        frame, _, name = path.rpartition("/")
        element: Any = read_elem(self.node(frame) if is_array(node) else node)
        values = element[name] if is_array(node) else element
        return as_ids(np.asarray(values, object)[start:stop])

    def matrices(self, path: str = "") -> Iterator[str]:
        """The paths of everything that could be clustered."""
        node = self.node(path)
        if sparse_layout(node):
            yield path
        elif is_array(node):
            if len(node.shape or ()) > 1 and node.dtype.kind in "biuf":
                yield path
        elif node is not None and "_index" not in node.attrs and path.count("/") < _MAX_DEPTH:
            # AnnData's and MATLAB's odds and ends may be of types that cannot even be opened.
            for member in sorted(set(node.keys()) - {"uns", "#refs#"}):
                yield from self.matrices(f"{path}/{member}".lstrip("/"))
