"""The examples of real work, at small size. The two on MNIST are in tests/plot/test_examples.py."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from PIL import Image
from sklearn.metrics import adjusted_rand_score

from bigspectral import metrics
from tests.shared_data import DATA, needs_data

EXAMPLES = Path(__file__).parents[1] / "examples"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.mark.slow
def test_the_dask_example_finds_the_moons_on_two_workers(tmp_path):
    command = [sys.executable, EXAMPLES / "dask_cluster.py", "20000", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    printed = dict(line.split(maxsplit=1) for line in done.stdout.splitlines())
    assert printed["Workers"] == "2"
    assert float(printed["Accuracy"]) > 0.99


def test_the_network_example_recovers_planted_communities(tmp_path):
    script = example("network")
    np.savetxt(tmp_path / "edges.txt", script["planted_edges"](1200, 4), "n%d", header="from to")
    found = script["main"](tmp_path / "edges.txt")
    assert metrics.accuracy([int(name[1:]) % 4 for name in found], list(found.values())) > 0.98


@pytest.mark.filterwarnings("ignore:Writing zarr v2 data")
@pytest.mark.parametrize("name", ["cells.zarr", "cells.h5ad"])
def test_the_anndata_example_joins_cell_types_to_obs(tmp_path, name):
    script = example("single_cells")
    script["simulate"](tmp_path / "cells.zarr", n_cells=1500)
    script["anndata"].read_zarr(tmp_path / "cells.zarr").write_h5ad(tmp_path / "cells.h5ad")
    obs = script["main"](tmp_path / name)
    assert metrics.accuracy(obs["simulated_type"], obs["spectral_cluster"]) > 0.98


def test_the_image_example_separates_a_disc_from_its_background(tmp_path):
    y, x = np.indices((60, 80))
    disc = np.hypot(y - 30, x - 30) < 20
    colours = np.where(disc[..., None], [220, 120, 40], [20, 70, 70])
    noise = np.random.default_rng(0).integers(-10, 10, colours.shape)
    Image.fromarray((colours + noise).astype(np.uint8)).save(tmp_path / "disc.png")
    segments = example("image_pixels")["main"](tmp_path / "disc.png", "2", tmp_path / "out.png")
    np.testing.assert_array_equal(segments, disc)
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


@needs_data
def test_the_raster_example_finds_the_crops_of_salinas(tmp_path):
    rioxarray = pytest.importorskip("rioxarray", reason="The rasters extra is not installed")
    scene = np.load(DATA / "rasters" / "salinas_a.npz")
    pixels, crops = (scene[key][scene["pixel"].argsort()] for key in "Xy")
    cube = xr.DataArray(pixels.T.reshape(-1, *scene["image_shape"]), dims=["band", "y", "x"])
    cube.rio.to_raster(tmp_path / "salinas.tif")
    example("raster")["main"](tmp_path / "salinas.tif", 6, tmp_path)
    labels = rioxarray.open_rasterio(tmp_path / "classes.tif").values.ravel()
    assert adjusted_rand_score(crops[crops >= 0], labels[crops >= 0]) > 0.95


@pytest.mark.slow
def test_the_scanpy_example_separates_b_cells_from_monocytes(tmp_path):
    scanpy = pytest.importorskip("scanpy", reason="The examples extra is not installed")
    example("scanpy_analysis")["main"](None, tmp_path / "out.h5ad")
    obs = scanpy.io.read_h5ad(tmp_path / "out.h5ad").obs
    obs = obs[obs["bulk_labels"].isin(["CD19+ B", "CD14+ Monocyte"])]
    assert adjusted_rand_score(obs["bulk_labels"], obs["spectral"]) > 0.7


@pytest.mark.slow
def test_bertopic_takes_the_estimator_as_its_cluster_model():
    pytest.importorskip("bertopic", reason="BERTopic is not installed")
    kind = np.repeat([0, 1, 2], [90, 60, 30])
    vectors = np.random.default_rng(0).normal(size=(180, 8)) + 20 * np.eye(8)[kind]
    texts = np.array(["cats purr", "violins squeak", "trains whistle"])[kind].tolist()
    topics = example("bertopic_topics")["find_topics"](texts, vectors, 3)
    assert np.mean(topics.topics_ == kind) > 0.9
    assert topics.get_topic(1)[0][0] in ("violins", "squeak")
    assert list(topics.transform(texts, vectors)[0]) == topics.topics_


@pytest.fixture
def sentences():
    for package in ("huggingface_hub", "onnxruntime", "tokenizers"):
        pytest.importorskip(package, reason="The examples extra is not installed")
    return example("sentence_embeddings")


def test_the_default_texts_are_many_and_distinct(sentences):
    texts = sentences["docstrings"]()
    assert len(set(texts)) == len(texts) > 1000


@pytest.mark.slow
def test_the_sentence_example_groups_texts_by_meaning(sentences, tmp_path):
    try:
        sentences["download"]()
    except OSError as error:
        pytest.skip(f"The model cannot be fetched: {error}")
    frames = ["I read about {}.", "We talked of {} all day.", "Here is a picture of {}.", "{}"]
    topics = [
        "cats dogs horses rabbits sheep goats cows pigs wolves foxes",
        "violins pianos flutes cellos trumpets guitars harps drums oboes clarinets",
        "France Spain Italy Germany Poland Norway Austria Portugal Greece Sweden",
    ]
    texts = [
        frames[i % 4].format(f"{words[i % 10]} and {words[(i + 1 + i // 10) % 10]}")
        for words in map(str.split, topics)
        for i in range(40)
    ]
    (tmp_path / "texts.txt").write_text("\n\n".join(texts), "utf-8")
    labels = sentences["main"](tmp_path / "texts.txt", "3", tmp_path / "topics.html")
    assert metrics.accuracy(np.repeat(range(3), 40), labels) > 0.95
