import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bigspectral
from bigspectral import SpectralClustering, open_rows
from bigspectral.cli import main

rioxarray = pytest.importorskip("rioxarray", reason="The rasters extra is not installed")
pytestmark = pytest.mark.filterwarnings("ignore:.*(matmul|onsolidated|Zarr V3 specification)")

#: The left third is one cluster, and a corner is missing.
EXPECTED = np.tile(np.arange(30) < 10, (20, 1)).astype(np.int32)
EXPECTED[:2, :3] = -1


@pytest.fixture
def scene(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(0).normal(100, 1, (3, 20, 30)) + 30 * EXPECTED
    coordinates = {"band": [1, 2, 3], "y": 4e6 - 30 * np.arange(20), "x": 5e5 + 30 * np.arange(30)}
    cube = xr.DataArray(np.where(EXPECTED < 0, np.nan, values), coordinates, name="light")
    cube["x"].attrs["units"] = "metre"
    return cube.rio.write_crs(32617)


def fit(source, **options):
    model = SpectralClustering(2, nan_policy="omit", random_state=0)
    return model.fit(open_rows(source, **options))


def assert_in_place(labels, scene):
    np.testing.assert_array_equal(labels.transpose("y", "x"), EXPECTED)
    assert labels.rio.crs == scene.rio.crs and labels.rio.transform() == scene.rio.transform()


WRITERS = {
    "in.tif": lambda cube: cube.fillna(0).astype("u2").rio.write_nodata(0).rio.to_raster("in.tif"),
    "in.nc": lambda cube: cube.transpose("x", "band", "y").to_netcdf("in.nc"),
    "classic.nc": lambda cube: cube.to_netcdf("classic.nc", engine="scipy"),
    "in.zarr": lambda cube: cube.to_dataset().to_zarr("in.zarr"),
    "bands.nc": lambda cube: (
        cube.assign_coords(band=list("rgb")).to_dataset("band").to_netcdf("bands.nc")
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_label_maps_keep_the_coordinates_and_reference_system(scene, name):
    WRITERS[name](scene)
    axis = "" if name in ("in.tif", "bands.nc") else "--feature-axis band"
    command = f"cluster {name} {axis} -k 2 --nan-policy omit -o r.zarr -q --labels"
    for output in ("out.tif", "out.nc") * 2:
        assert main([*command.split(), output]) == 0
    assert main(["predict", "r.zarr", name, "--labels", "new.tif"]) == 0
    for output in ("out.tif", "new.tif"):
        with rioxarray.open_rasterio(output) as written:
            assert_in_place(written[0], scene)
            assert written.rio.nodata == -1
    written = xr.load_dataset("out.nc")
    for found in (written, bigspectral.load("r.zarr").to_xarray()):
        assert_in_place(found["labels"], scene)
        assert found["confidence"].dims == found["labels"].dims


def test_an_array_in_memory_names_typical_rows_by_position(scene):
    model = fit(scene, feature_axis="band")
    found = model.to_xarray()
    assert_in_place(found["labels"], scene)
    assert found["x"].attrs["units"] == "metre"
    summary = model.summary(scene)
    place = dict(part.split("=") for part in summary["typical_rows"][1][0].split(", "))
    assert found["labels"].sel({dim: float(value) for dim, value in place.items()}) == 1
    assert summary["mean 2"][1] == pytest.approx(scene[1].values[EXPECTED == 1].mean())


def test_a_geotiff_names_its_bands_and_opens_by_url(scene):
    scene.assign_attrs(long_name=("red", "green", "nir")).rio.to_raster("in.tif")
    fsspec.filesystem("memory").put("in.tif", "/scenes/in.tif")
    for source in ("in.tif", "memory://scenes/in.tif"):
        rows = open_rows(source, columns=["nir"])
        np.testing.assert_array_equal(rows.read(7, 600)[:, 0], scene[2].values.ravel()[7:])


@pytest.mark.parametrize("form", ["numpy", "xarray", "dask", "zarr", "netcdf"])
def test_several_axes_can_be_features(form, tmp_path):
    values = np.random.default_rng(0).normal(size=(2, 5, 3, 7))
    times = pd.date_range("2020-01-01", periods=2)
    cube = xr.DataArray(values, {"time": times, "band": list("rgb")}, ["time", "y", "band", "x"])
    cube.to_dataset(name="v").to_zarr(tmp_path / "zarr")
    cube.to_netcdf(tmp_path / "netcdf")
    source = {"numpy": values, "xarray": cube, "dask": cube.chunk(2)}.get(form, tmp_path / form)
    rows = open_rows(source, feature_axis=[2, 0] if form == "numpy" else "band,time")
    np.testing.assert_array_equal(rows.read(3, 35), values.transpose(1, 3, 2, 0).reshape(35, 6)[3:])
    assert rows.map_shape == (5, 7)
    if form == "xarray":
        assert rows.columns[:3] == ("r 2020-01-01", "r 2020-01-02", "g 2020-01-01")


@pytest.mark.parametrize("axes", [[], [0, 0], [0, 1, 2]])
def test_feature_axes_must_leave_rows(axes):
    with pytest.raises(ValueError, match="distinct axes"):
        open_rows(np.ones((2, 3, 4)), feature_axis=axes)


def test_times_of_a_file_come_back_as_times(scene):
    cube = scene.expand_dims(time=pd.date_range("2020-01-01", periods=2))
    cube.to_netcdf("in.nc")
    found = fit("in.nc", feature_axis="band").to_xarray()
    np.testing.assert_array_equal(found["time"], cube["time"])


def test_the_same_pixels_in_another_place_are_another_result(scene):
    model = SpectralClustering(2, nan_policy="omit", store="r.zarr")
    model.fit(open_rows(scene, feature_axis="band"))
    with pytest.raises(ValueError, match="another result"):
        model.fit(open_rows(scene.assign_coords(x=scene["x"] + 1), feature_axis="band"))


def test_plain_cubes_have_maps_and_tables_do_not(scene, tmp_path):
    np.save("cube.npy", scene.values)
    np.save("table.npy", scene.values[0, 5:])
    options = "-k 2 --nan-policy omit --labels out.tif"
    assert main(f"cluster table.npy -o r.zarr {options}".split()) == 2
    assert not (tmp_path / "r.zarr").exists()
    assert main(f"cluster cube.npy --feature-axis 0 {options}".split()) == 0
    with rioxarray.open_rasterio("out.tif") as written:
        np.testing.assert_array_equal(written[0], EXPECTED)
    with pytest.raises(ValueError, match="needs a cube"):
        fit("table.npy").to_xarray()
