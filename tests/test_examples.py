"""The examples of real work, at small size. The two on MNIST are in tests/plot/test_examples.py."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bigspectral import metrics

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
    labels = sentences["main"](tmp_path / "texts.txt", "3")
    assert metrics.accuracy(np.repeat(range(3), 40), labels) > 0.95
