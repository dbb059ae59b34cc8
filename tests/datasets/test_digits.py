import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bigspectral.datasets import digits, load_digits, load_mnist
from tests.inputs.contract import idx_bytes
from tests.shared_data import DATA, needs_data

IMAGES = np.arange(24, dtype=np.uint8).reshape(6, 2, 2)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    folder = tmp_path / "mirror"
    folder.mkdir()
    for name in digits.MNIST_CHECKSUMS:
        contents = idx_bytes(IMAGES if "images" in name else IMAGES[:, 0, 0])
        (folder / f"{name}.gz").write_bytes(gzip.compress(contents))
        monkeypatch.setitem(digits.MNIST_CHECKSUMS, name, hashlib.sha256(contents).hexdigest())
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield folder, {"url": f"http://127.0.0.1:{server.server_port}", "cache_dir": tmp_path / "c"}
        server.shutdown()


def test_the_download_is_cached_and_a_damaged_copy_is_fetched_again(mirror):
    folder, options = mirror
    images, labels = load_mnist(**options)
    assert_array_equal(images, np.concatenate([IMAGES, IMAGES]))
    (folder / "train-images-idx3-ubyte.gz").unlink()
    (options["cache_dir"] / "t10k-labels-idx1-ubyte").write_bytes(b"damaged")
    assert_array_equal(load_mnist(**options)[1], labels)


def test_a_download_with_other_contents_is_refused_and_not_kept(mirror):
    folder, options = mirror
    (folder / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx_bytes(IMAGES + 1)))
    with pytest.raises(ValueError, match="checksum"):
        load_mnist(**options)
    assert not options["cache_dir"].exists()


def test_a_folder_without_the_files_names_one(tmp_path):
    with pytest.raises(ValueError, match="train-images-idx3-ubyte"):
        load_mnist(tmp_path)


def test_the_bundled_digits_are_images():
    assert load_digits()[0].shape == (1797, 8, 8)


@needs_data
def test_the_checksums_are_those_of_mnist():
    for name in digits.MNIST_CHECKSUMS:
        assert digits._is_intact(
            name, gzip.decompress((DATA / "mnist" / f"{name}.gz").read_bytes())
        )
    images, labels = load_mnist(DATA / "mnist", subset="test")
    assert images.shape == (10_000, 28, 28) and labels[:5].tolist() == [7, 2, 1, 0, 4]
