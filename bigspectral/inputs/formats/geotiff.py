"""GeoTIFF, through rioxarray. Its bands are the features."""

import warnings
from dataclasses import replace
from functools import partial

from bigspectral.inputs.derived import Guarded
from bigspectral.inputs.errors import require
from bigspectral.inputs.formats.xarray_data import xarray_rows
from bigspectral.inputs.location import Location
from bigspectral.inputs.selection import Opened, Selection

# GDAL would otherwise keep a twentieth of the machine's memory in decoded tiles.
_CACHE_BYTES = 64 << 20


def open_geotiff(location: Location, selection: Selection) -> Opened:
    rioxarray = require("rioxarray", "rasters", "Reading GeoTIFF")
    import rasterio

    selection.allow(location.name)
    opener = {} if location.is_local else {"opener": lambda path, mode="rb": location.fs.open(path)}
    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        cube = rioxarray.open_rasterio(
            location.path, mask_and_scale=True, cache=False, driver="GTiff", **opener
        )
    names = cube.attrs.get("long_name")
    if not (isinstance(names, tuple) and all(names) and len(set(names)) == len(names)):
        names = [f"band {number}" for number in cube["band"].values]
    cube = cube.assign_coords(band=list(names))
    if selection.feature_axis is None:
        selection = replace(selection, feature_axis="band")
    rows, rest = xarray_rows(cube, selection)
    return Guarded(rows, partial(rasterio.Env, GDAL_CACHEMAX=_CACHE_BYTES)), rest
