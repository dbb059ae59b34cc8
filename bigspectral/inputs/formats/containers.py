"""Trees of named arrays, Zarr's or HDF5's, with the conventions of AnnData and xarray."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from bigspectral.inputs.dense import ArrayRows, Guard, Packing
from bigspectral.inputs.errors import InputError
from bigspectral.inputs.rows import Chunk, Rows
from bigspectral.inputs.selection import Selection, choose_key, option
from bigspectral.inputs.sparse import ScatteredRows, stored_sparse
from bigspectral.inputs.subsets import View

_SPARSE = {"csr_matrix": "csr", "csc_matrix": "csc"}
_PARTS = ("data", "indices", "indptr")
#: Links can make a tree endless.
_MAX_DEPTH = 8


class Tree(ABC):
    """A group and all below it. Nodes are the format's own objects, found by path."""

    name: str = "The input"
    portable = False

    def __init__(self, root: Any, guard: Guard = nullcontext) -> None:
        self.root, self.guard = root, guard

    def node(self, path: str) -> Any:
        """The array or group at this path, or None."""
        if not path:
            return self.root
        return None if is_array(self.root) else self.root.get(path)

    def array(self, path: str) -> Any:
        """The array at this path, ready to slice."""
        node = self.node(path)
        if not is_array(node):
            raise InputError(f"{self.name} is incomplete: it has no array {path!r}.")
        return node

    def attributes(self, node: Any) -> Mapping[str, Any]:
        return node.attrs

    @abstractmethod
    def dims(self, array: Any) -> Sequence[str] | None:
        """The names of an array's dimensions, if it has them."""

    def text(self, path: str, start: int, stop: int | None) -> np.ndarray:
        """Part of a column of names."""
        node = self.node(path)
        if is_array(node):
            values = self.array(path)[start:stop].tolist()
            return np.array(
                [v.decode() if isinstance(v, bytes) else str(v) for v in values], object
            )
        if self.node(f"{path}/categories") is not None:
            names = np.append(self.text(f"{path}/categories", 0, None), "")
            return names[self.array(f"{path}/codes")[start:stop]]
        missing = self.array(f"{path}/mask")[start:stop]
        return np.where(missing, "", self.text(f"{path}/values", start, stop))

    def matrices(self, path: str = "") -> Iterator[str]:
        """The paths of everything that could be clustered."""
        node = self.node(path)
        if node is None or _encoding(node) == "dataframe":
            return
        if _encoding(node) in _SPARSE:
            yield path
        elif is_array(node):
            if len(node.shape or ()) > 1 and node.dtype.kind in "biuf":
                yield path
        elif path.count("/") < _MAX_DEPTH:
            for member in sorted(node.keys()):
                yield from self.matrices(f"{path}/{member}".lstrip("/"))


def is_array(node: Any) -> bool:
    return hasattr(node, "shape")


def _encoding(node: Any) -> str | None:
    return node.attrs.get("encoding-type")


def open_tree(tree: Tree, selection: Selection, inside: str = "") -> Rows:
    """Rows of the array that `selection.key` names, under the path `inside`."""
    key = "/".join(filter(None, [inside, (selection.key or "").strip("/")]))
    node = tree.node(key)
    if node is None or not (is_array(node) or _encoding(node) in _SPARSE):
        if selection.key is not None and is_array(tree.node(inside)):
            raise InputError(f"{tree.name} is a single array, so it takes no {option('key')}.")
        prefix = f"{inside}/" if inside else ""
        keys = [path.removeprefix(prefix) for path in tree.matrices(inside)]
        key = prefix + choose_key(selection.key, keys, tree.name)
        node = tree.node(key)
    annotated = _encoding(tree.root) == "anndata"
    name = f"{key!r} in {tree.name}" if key and key != inside else tree.name
    allowed = ["key", *["id_column"] * annotated, *["feature_axis"] * is_array(node)]
    selection.allow(name, *allowed)
    if is_array(node):
        rows: Rows = ArrayRows(
            tree.array(key),
            selection.feature_axis,
            dims=tree.dims(node),
            packing=Packing.declared(tree.attributes(node)),
            name=name,
            guard=tree.guard,
        )
    else:
        parts = {part: tree.array(f"{key}/{part}".lstrip("/")) for part in _PARTS}
        shape = [int(size) for size in node.attrs["shape"]]
        rows = stored_sparse(_SPARSE[node.attrs["encoding-type"]], parts, shape, tree.guard)
    rows.portable = tree.portable and not isinstance(rows, ScatteredRows)
    return AnnotatedRows(rows, tree, key, selection) if annotated else rows


def anndata_kind(key: str) -> Any:
    """What AnnData's conventions say that the matrix at this key holds."""
    slot, _, name = key.partition("/")
    if slot in ("obsp", "varp"):
        return "distances" if "distances" in name.lower() else "affinity"
    return "features" if slot in ("X", "layers", "obsm", "varm", "raw") else None


class AnnotatedRows(View):
    """A matrix of an AnnData store, with the names of its rows and columns."""

    def __init__(self, source: Rows, tree: Tree, key: str, selection: Selection) -> None:
        super().__init__(source)
        self.tree, self.kind = tree, anndata_kind(key)
        slot = key.partition("/")[0]
        down, across = {
            "X": ("obs", "var"),
            "layers": ("obs", "var"),
            "raw": ("obs", "raw/var") if key == "raw/X" else ("raw/var", None),
            "obsm": ("obs", None),
            "obsp": ("obs", None),
            "varm": ("var", None),
            "varp": ("var", None),
        }.get(slot, (None, None))
        if str(selection.feature_axis) in ("0", "-2"):
            down, across = across, down
        self.id_path = down and self._column(down, selection.id_column)
        if across and (path := self._column(across, None)):
            self.columns = tuple(tree.text(path, 0, None))

    def _column(self, frame: str, column: str | int | None) -> str | None:
        group = self.tree.node(frame)
        if group is None or "_index" not in group.attrs:
            return None
        if column is not None and column not in (names := list(group.keys())):
            raise InputError(f"{frame} has no column {column!r}. Its columns are {names}.")
        return f"{frame}/{column or group.attrs['_index']}"

    def read(self, start: int, stop: int) -> Chunk:
        return self.source.read(start, stop)

    def ids(self, start: int, stop: int) -> np.ndarray | None:
        with self.tree.guard():
            return self.tree.text(self.id_path, start, stop) if self.id_path else None
