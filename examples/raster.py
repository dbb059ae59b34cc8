"""Land cover in a GeoTIFF, with and without a small spatial filter. Needs the `rasters` extra.

python examples/raster.py [SCENE.tif] [N_CLASSES] [FOLDER]

Pixels are clustered by their bands alone, so noise scatters a field over several classes. The mean
of each pixel's 5 × 5 window mends that. With no file, noisy fields are simulated.
"""

import sys
from pathlib import Path

import numpy as np
import rioxarray
import xarray as xr
from matplotlib.figure import Figure
from scipy.ndimage import uniform_filter

from bigspectral import SpectralClustering, open_rows, plot

WINDOW = 5


def simulate() -> xr.DataArray:
    """Six crops in 16 square fields, seen in eight bands."""
    rng, (y, x) = np.random.default_rng(0), np.indices((160, 160))
    crops = (y // 40 * 4 + x // 40) % 6
    bands = rng.normal(size=(8, 6))[:, crops] + rng.normal(0, 1.5, (8, 160, 160))
    axes = {"band": range(1, 9), "y": 4_060_000 - 10.0 * y[:, 0], "x": 620_000 + 10.0 * x[0]}
    return xr.DataArray(bands, axes).rio.write_crs("EPSG:32610")


def smooth(scene: xr.DataArray) -> xr.DataArray:
    """Each pixel's mean over the pixels of its window that have data."""
    size, has_data = (1, WINDOW, WINDOW), scene.notnull()
    sums = scene.copy(data=uniform_filter(scene.fillna(0), size))
    return sums.where(has_data) / uniform_filter(has_data.astype("float32"), size)


def main(file: str | None = None, n_classes: int | str = 6, folder: str = ".") -> xr.DataArray:
    scene = rioxarray.open_rasterio(file, mask_and_scale=True) if file else simulate()
    figure = Figure((11, 5), layout="constrained")
    cubes = {"As given": scene, "Filtered": smooth(scene)}
    for (title, cube), ax in zip(cubes.items(), figure.subplots(1, 2), strict=True):
        model = SpectralClustering(int(n_classes), nan_policy="omit", random_state=0)
        model.fit(open_rows(cube, feature_axis="band"))
        plot.label_map(model, ax).set_title(title)
    figure.savefig(Path(folder, "classes.png"))

    print(model.summary(scene)[["size", "marks"]].to_string())
    plot.write_report(model, Path(folder, "classes.html"), data=scene)
    labels = model.to_xarray()["labels"]
    labels.rio.write_nodata(-1).rio.to_raster(Path(folder, "classes.tif"))
    print("Wrote classes.tif, classes.png and classes.html.")
    return labels


if __name__ == "__main__":
    main(*sys.argv[1:])
