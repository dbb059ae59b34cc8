import pytest

from bigspectral import SpectralClustering, datasets


@pytest.fixture(scope="session")
def digits():
    """The bundled digits as flat rows, their classes, and the fitted model."""
    images, truth = datasets.load_digits()
    X = images.reshape(len(images), -1).astype("float32")
    return X, truth, SpectralClustering(10, random_state=0).fit(X)
