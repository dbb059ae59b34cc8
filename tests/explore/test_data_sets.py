import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist

from bigspectral import SpectralClustering
from bigspectral.explore.data_sets import TOY_SETS, own_data

CENTRES = [(-1.1, -1.1), (1, 1), (2, -2)]


@pytest.mark.parametrize(
    ("name", "sizes", "deviations"),
    [
        ("Two Gaussians, 50/50", [250, 250], [0.6, 0.6]),
        ("Two Gaussians, 20/80", [100, 400], [0.6, 0.6]),
        ("Two Gaussians, one tight", [250, 250], [0.6, 0.2]),
        ("Three Gaussians", [150, 150, 200], [0.6, 0.4, 0.2]),
    ],
)
def test_gaussians_have_their_centres_and_spreads(name, sizes, deviations):
    parts = np.split(TOY_SETS[name]().points, np.cumsum(sizes)[:-1])
    for part, centre, deviation in zip(parts, CENTRES, deviations, strict=False):
        np.testing.assert_allclose(part[:, :2].mean(axis=0), centre, atol=0.15)
        assert part[:, 2:].std() == pytest.approx(deviation, rel=0.03)


@pytest.mark.parametrize(("name", "first"), [("Two moons, 50/50", 250), ("Two moons, 20/80", 100)])
def test_moons_are_half_circles_with_noise(name, first):
    points = TOY_SETS[name]().points
    assert points.shape == (500, 200)
    assert points[:, 2:].var() == pytest.approx(0.01, rel=0.03)
    for half in (points[:first, :2], (1, 0.5) - points[first:, :2]):
        radii = np.linalg.norm(half, axis=1)
        assert (radii.mean(), radii.std()) == pytest.approx((1, 0.1), abs=0.03)
        assert half[:, 1].mean() == pytest.approx(2 / np.pi, abs=0.1)


@pytest.mark.parametrize("wrap", [np.asarray, csr_array])
def test_own_rows_are_turned_but_keep_their_distances(wrap):
    X = np.random.default_rng(0).normal(size=(40, 6))
    np.testing.assert_allclose(pdist(own_data(wrap(X)).points), pdist(X), rtol=1e-4)


def test_a_file_is_subsampled_without_its_missing_values(tmp_path):
    X = np.random.default_rng(0).normal(size=(3000, 2))
    X[::10] = np.nan
    np.save(tmp_path / "rows.npy", X)
    data = own_data(tmp_path / "rows.npy")
    assert data.n_rows == 3000 and 400 < len(data.points) < 500
    assert np.isin(data.points, X).all()


def test_a_result_is_subsampled_by_cluster(tmp_path):
    X = np.random.default_rng(0).normal(size=(5000, 2))
    X[:20] += 50
    model = SpectralClustering(2, random_state=0, store=tmp_path / "result").fit(X)
    for source in (model, tmp_path / "result"):
        data = own_data(source)
        assert data.n_clusters == 2 and len(data.points) <= 500
        assert (data.points[:, 0] > 25).sum() == 20


def test_too_few_distinct_rows_are_refused():
    with pytest.raises(ValueError, match="3 distinct rows"):
        own_data(np.ones((50, 3)))
