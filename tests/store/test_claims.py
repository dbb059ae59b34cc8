import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bigspectral
from bigspectral import SpectralClustering
from bigspectral.store import claims
from bigspectral.store.folder import Folder
from tests.problems import blobs

X, Y = blobs((40, 30, 20))


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "_HEARTBEAT", 0.05)
    monkeypatch.setattr(claims, "_LEASE", 1)
    return f"memory://{tmp_path.name}/result.zarr"


def fit(store):
    return SpectralClustering(3, store=store).fit(X)


def test_a_second_writer_is_turned_away_until_the_first_is_done(tmp_path, url):
    for place in (tmp_path / "result.zarr", url):
        with Folder(place).claim(), pytest.raises(ValueError, match="Another run is writing"):
            fit(place)
        assert np.array_equal(fit(place).labels_, Y)


def test_a_lease_lapses_and_its_stalled_holder_then_deletes_nothing(url):
    with (stalled := Folder(url)).claim():
        stalled._claim.stopped.set()
        fit(url)
        with pytest.raises(ValueError, match="Another run is writing"):
            stalled.remove_steps(lambda _: True)
    assert np.array_equal(bigspectral.load(url).predict(X), Y)


@pytest.mark.slow
def test_of_runs_that_all_find_the_lease_free_one_wins(bucket, monkeypatch):
    together, decided = threading.Barrier(4, timeout=60), threading.Barrier(4, timeout=60)
    write = claims.Lease._write

    def write_together(lease, contents, **options):
        if options:
            together.wait()
        write(lease, contents, **options)

    def run(_):
        try:
            with Folder(f"{bucket}/result.zarr").claim():
                decided.wait()
                return "won"
        except claims.BusyError:
            decided.wait()
            return "lost"

    monkeypatch.setattr(claims.Lease, "_write", write_together)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(2):
            assert sorted(pool.map(run, range(4))) == ["lost", "lost", "lost", "won"]
