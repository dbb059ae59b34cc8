"""HDF5 files, including .h5ad, netCDF-4, Cell Ranger's .h5 and MATLAB 7.3."""

from collections.abc import Sequence
from typing import Any

import h5py
import numpy as np

from bigspectral.inputs.binary import Box
from bigspectral.inputs.errors import InputError, require
from bigspectral.inputs.formats.containers import open_tree
from bigspectral.inputs.formats.trees import Tree
from bigspectral.inputs.location import Location
from bigspectral.inputs.selection import Opened, Selection
from bigspectral.inputs.values import Packing


class _Reversed:
    """MATLAB's arrays, whose axes HDF5 shows in reverse."""

    order = "F"

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset, self.shape, self.dtype = dataset, dataset.shape[::-1], dataset.dtype
        self.chunks = dataset.chunks and dataset.chunks[::-1]

    def __getitem__(self, box: Box | slice) -> np.ndarray:
        return self.dataset[(..., *(box[::-1] if isinstance(box, tuple) else [box]))].T


class Hdf5Tree(Tree):
    def array(self, path: str) -> Any:
        array = super().array(path)
        if array.size and not (array.is_virtual or array.external or array.id.get_storage_size()):
            raise InputError(
                f"{array.name!r} in {self.name} claims shape {array.shape}, but was never written."
            )
        properties = array.id.get_create_plist()
        for number in range(properties.get_nfilters()):
            if not h5py.h5z.filter_avail(properties.get_filter(number)[0]):
                require("hdf5plugin", "hdf5", f"The compression of {self.name}")
        return _Reversed(array) if "MATLAB_class" in array.attrs else array

    def packing(self, array: h5py.Dataset) -> Packing | None:
        is_netcdf = "_NCProperties" in array.file.attrs or "DIMENSION_LIST" in array.attrs
        return Packing.declared(array.attrs, array.dtype, is_netcdf)

    def dims(self, array: h5py.Dataset) -> Sequence[str] | None:
        # netCDF names a dimension by attaching a scale to it.
        names = [d.label or (d[0].name.rpartition("/")[2] if len(d) else "") for d in array.dims]
        return names if all(names) else None

    def coordinate(self, path: str) -> np.ndarray | None:
        node = self.node(path)
        # netCDF writes an empty placeholder for a dimension without coordinates.
        is_placeholder = node is not None and "not a netCDF var" in str(node.attrs.get("NAME"))
        return None if is_placeholder else super().coordinate(path)


def hdf5_tree(location: Location) -> Hdf5Tree:
    file = h5py.File(location.path if location.is_local else location.open(), "r")
    return Hdf5Tree(file, location.name)


def open_hdf5(location: Location, selection: Selection) -> Opened:
    return open_tree(hdf5_tree(location), selection)


def hdf5_rows(node: Any, selection: Selection) -> Opened:
    """Rows of a dataset or group that the user has opened."""
    return open_tree(Hdf5Tree(node, "the HDF5 dataset"), selection)
