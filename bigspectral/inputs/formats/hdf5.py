"""HDF5 files, including AnnData's .h5ad and netCDF-4."""

from collections.abc import Sequence
from typing import Any

from bigspectral.inputs.errors import InputError, reading, require
from bigspectral.inputs.formats.containers import Tree, open_tree
from bigspectral.inputs.location import Location
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.selection import Selection

h5py = require("h5py", "hdf5", "Reading HDF5")


class Hdf5Tree(Tree):
    def array(self, path: str) -> Any:
        array = super().array(path)
        if array.size and not (array.is_virtual or array.external or array.id.get_storage_size()):
            raise InputError(
                f"{array.name!r} in {self.name} claims shape {array.shape}, but was never written."
            )
        return array

    def dims(self, array: Any) -> Sequence[str] | None:
        # netCDF names a dimension by attaching a scale to it.
        names = [d.label or (d[0].name.rpartition("/")[2] if len(d) else "") for d in array.dims]
        return names if all(names) else None


def hdf5_tree(location: Location) -> Hdf5Tree:
    file = h5py.File(location.path if location.is_local else location.open(), "r")
    tree = Hdf5Tree(file, location.reading)
    tree.name = location.name
    return tree


def open_hdf5(location: Location, selection: Selection) -> Rows:
    return open_tree(hdf5_tree(location), selection)


def hdf5_rows(node: Any, selection: Selection) -> Rows:
    """Rows of a dataset or group that the user has opened."""
    return open_tree(Hdf5Tree(node, lambda: reading("the HDF5 dataset")), selection)
