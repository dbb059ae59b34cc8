"""xarray's arrays and data sets, and netCDF-3, which xarray opens."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bigspectral.inputs.dask_rows import DaskRows
from bigspectral.inputs.dense import Axes
from bigspectral.inputs.formats.containers import open_tree
from bigspectral.inputs.formats.trees import Tree
from bigspectral.inputs.location import Location
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.selection import Opened, Selection
from bigspectral.inputs.values import Packing

_SLACK = {"valid_min": [-0.5], "valid_max": [0.5], "valid_range": [-0.5, 0.5]}


class DatasetTree(Tree):
    is_netcdf = False

    def node(self, path: str) -> Any:
        return self.root.variables.get(path.strip("/")) if path else self.root

    def rows(self, path: str, axes: Axes) -> Rows:
        # Asking a variable that is still in its file for `data` would load all of it.
        if (variable := self.node(path)).chunks and axes != ():
            return DaskRows(variable.data, axes, self.packing(variable))
        return super().rows(path, axes)

    def attributes(self, array: xr.Variable) -> Mapping[str, Any]:
        mapping = array.encoding.get("grid_mapping")
        return array.attrs | ({"grid_mapping": mapping} if mapping else {})

    def packing(self, array: xr.Variable) -> Packing | None:
        attributes, encoding = dict(array.attrs), array.encoding
        if "scale_factor" in encoding or "add_offset" in encoding:
            # xarray has unpacked the values, but not their limits, which get half a step of slack.
            scale, offset = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
            for name in _SLACK.keys() & attributes.keys():
                if (limits := np.ravel(attributes[name])).dtype.kind in "iu":
                    attributes[name] = np.sort((limits + _SLACK[name]) * scale + offset)
        is_netcdf = self.is_netcdf or str(encoding.get("source")).endswith((".nc", ".nc4"))
        return Packing.declared(attributes, array.dtype, is_netcdf)

    def dims(self, array: xr.Variable) -> Sequence[str]:
        return [str(dim) for dim in array.dims]


def xarray_rows(source: xr.DataArray | xr.Dataset, selection: Selection) -> Opened:
    if isinstance(source, xr.DataArray):
        selection.allow("an array")
        selection = replace(selection, key="values of the array")
        grids = [name for name, values in source.coords.items() if values.ndim > 1]
        source = source.drop_vars(grids).to_dataset(name=selection.key)
    return open_tree(DatasetTree(source, "The data set"), selection)


def open_netcdf3(location: Location, selection: Selection) -> Opened:
    source = location.path if location.is_local else location.open()
    data = xr.open_dataset(source, engine="scipy", decode_cf=False, cache=False)
    tree = DatasetTree(data, location.name)
    tree.is_netcdf = True
    return open_tree(tree, selection)
