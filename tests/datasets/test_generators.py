import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import affine_transform

from bigspectral import datasets, open_rows
from bigspectral.datasets import storage
from bigspectral.datasets.warping import warp


def read(path):
    rows = open_rows(path)
    return rows.read(0, rows.shape[0]), datasets.read_truth(path)


def test_moons_lie_on_their_half_circles_in_the_given_shares(tmp_path):
    X, y = read(datasets.write_moons(tmp_path / "m.zarr", 5000, noise=0, weights=[1, 4]))
    assert_allclose(np.hypot(X[:, 0] - y, X[:, 1] - y / 2), 1, atol=1e-6)
    assert y.mean() == pytest.approx(0.8, abs=0.02)


def test_circles_have_their_radius_and_noise(tmp_path):
    X, y = read(datasets.write_circles(tmp_path / "c.zarr", 5000, noise=0.05))
    assert np.std(np.hypot(*X.T) - (y + 1)) == pytest.approx(0.05, rel=0.05)


def test_spiral_arms_stay_apart(tmp_path):
    X, y = read(datasets.write_spirals(tmp_path / "s.zarr", 1000, noise=0))
    assert 0.9 < np.linalg.norm(X[y == 0, None] - X[y == 1], axis=2).min() < 1.1


def test_one_seed_gives_one_set_whose_blocks_differ(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "_CHUNK_BYTES", 4096)
    (X, y), (again, _) = (
        read(datasets.write_blobs(tmp_path / name, 900, n_features=16, noise=0.5)) for name in "ab"
    )
    assert_array_equal(X, again)
    assert len(np.unique(X, axis=0)) == 900
    assert X[y == 0].std(axis=0).mean() == pytest.approx(0.5, rel=0.1)


def test_the_warp_agrees_with_scipy():
    rng = np.random.default_rng(0)
    image = rng.integers(0, 256, (9, 12), dtype=np.uint8)
    affine, centre = np.array([[1.1, 0.2, 0.7], [-0.1, 0.9, -1.2]]), np.array([4, 5.5])
    offset = centre + affine[:, 2] - affine[:, :2] @ centre
    expected = affine_transform(image * 1.0, affine[:, :2], offset, order=1, mode="grid-constant")
    warped = warp(np.pad(image, 1)[None], np.zeros(1, np.int32), affine[None])
    assert_allclose(warped[0], expected, atol=0.501)


def test_warped_digits_use_every_image_equally_and_keep_its_label(tmp_path):
    images = np.full((5, 12, 12), 50, np.uint8) * np.arange(5, dtype=np.uint8)[:, None, None]
    path = datasets.write_warped_digits(tmp_path / "w.zarr", 100, digits=(images, np.arange(5)))
    X, y = read(path)
    assert np.bincount(y).tolist() == [20] * 5 and X.dtype == np.uint8
    assert_array_equal(X.max(axis=1), 50 * y)


def test_an_existing_path_is_left_alone(tmp_path):
    with pytest.raises(ValueError, match="already exists"):
        datasets.write_moons(tmp_path, 10)
