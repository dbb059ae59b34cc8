import numpy as np
import pytest
from matplotlib.figure import Figure

from bigspectral import SpectralClustering


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="session")
def blobs():
    """Shuffled rows of three separate blobs, their classes, and the fitted model."""
    rng = np.random.default_rng(0)
    truth = rng.permutation(np.repeat([0, 1, 2], [90, 60, 30]))
    X = rng.normal(size=(180, 2)) + np.array([[0, 0], [20, 0], [0, 20]])[truth]
    return X, truth, SpectralClustering(3, random_state=0).fit(X)


@pytest.fixture(scope="session")
def lopsided():
    """A model of 20,000 rows, more than are drawn, of which 25 form a cluster."""
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    X[:25] += 30
    return SpectralClustering(2, random_state=0).fit(X)


@pytest.fixture(scope="session")
def hundred():
    """The classes of a hundred clusters, and their model."""
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(100), 15)
    X = 3000 * rng.normal(size=(100, 4))[truth] + rng.normal(size=(1500, 4))
    return truth, SpectralClustering(100, random_state=0).fit(X)


@pytest.fixture(scope="session")
def stripes():
    """Images that are bright at the top or at the bottom."""
    images = np.random.default_rng(0).integers(0, 40, (100, 12, 10), dtype=np.uint8)
    images[:60, :6] += 200
    images[60:, 6:] += 200
    return images
