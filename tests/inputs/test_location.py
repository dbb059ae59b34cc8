import os
import pickle
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import dask.array as da
import fsspec
import numpy as np
import pytest
import s3fs
import scipy.sparse as sp
import zarr
from distributed import Client
from moto.server import ThreadedMotoServer

from bigspectral import SpectralClustering, load, open_graph
from bigspectral.inputs import open_rows
from tests.inputs.contract import assert_reads, everything
from tests.inputs.writers import WRITERS, cells

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:::zarr", "ignore:::anndata")]

X = np.random.default_rng(0).integers(0, 9, (40, 6)).astype(np.uint8)


@pytest.fixture(scope="module")
def bucket():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    options = {"key": "reader", "secret": "hunter2", "endpoint_url": endpoint}
    options["client_kwargs"] = {"region_name": "us-east-1"}
    files = s3fs.S3FileSystem(**options, skip_instance_cache=True)
    files.call_s3("create_bucket", Bucket="rows")
    yield files, options
    server.stop()


@pytest.mark.parametrize("name", ["cells.zarr", "folder", "x.npy", "csr.npz", "x.h5", "x.tsv.gz"])
def test_files_are_read_from_object_storage(tmp_path, bucket, name):
    files, options = bucket
    WRITERS[name](tmp_path / name, X)
    files.put(str(tmp_path / name), f"rows/{name}", recursive=True)
    rows = open_rows(f"s3://rows/{name}", storage_options=options)
    assert_reads(rows, X)
    assert rows.origin == {"source": f"s3://rows/{name}"}


@pytest.mark.parametrize("name", ["typo.zarr", "typo.parquet"])
def test_a_missing_object_is_named(bucket, name):
    with pytest.raises(ValueError, match=f"s3://rows/{name} does not exist"):
        open_rows(f"s3://rows/{name}", storage_options=bucket[1])


def test_credentials_in_a_url_are_neither_stored_nor_shown(tmp_path):
    WRITERS["x.csv"](tmp_path / "x.csv", X)
    (tmp_path / "bad.npy").write_text("not an array")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://me:hunter2@127.0.0.1:{server.server_port}/%s?token=hunter2"
        rows = open_rows(url % "x.csv")
        assert (everything(rows) == X).all() and "hunter2" not in str(rows.origin)
        for name in ("bad.npy", "typo.npy", "typo.zarr"):
            with pytest.raises(ValueError, match=name) as caught:
                open_rows(url % name)
            assert "hunter2" not in f"{caught.value} {caught.value.__cause__}"
        server.shutdown()


def other_client(bucket):
    """A writer whose changes no cache in this process hears of."""
    return s3fs.S3FileSystem(**bucket[1], skip_instance_cache=True)


def test_a_folder_is_listed_afresh_and_its_markers_are_not_files(tmp_path, bucket):
    WRITERS["x.parquet"](tmp_path / "x", X)
    for key in ("grows/", "grows/empty/", "grows/empty_$folder$"):
        bucket[0].call_s3("put_object", Bucket="rows", Key=key)
    for count in (1, 2):
        other_client(bucket).put(str(tmp_path / "x"), f"rows/grows/{count}.parquet")
        assert open_rows("s3://rows/grows", storage_options=bucket[1]).shape == (40 * count, 6)


def test_a_zipped_store_is_read_by_url(tmp_path, bucket):
    WRITERS["x.zarr"](tmp_path / "x.zarr", X)
    bucket[0].put(shutil.make_archive(tmp_path / "x.zarr", "zip", tmp_path / "x.zarr"), "rows/")
    assert_reads(open_rows("s3://rows/x.zarr.zip", storage_options=bucket[1]), X)
    assert_reads(open_rows(tmp_path / "x.zarr.zip"), X)


def test_a_key_inside_an_anndata_store_keeps_its_meaning_by_url(tmp_path, bucket):
    data = cells(X)
    data.obsp["distances"] = sp.eye(40, format="csr")
    data.write_zarr(tmp_path / "a.zarr")
    bucket[0].put(str(tmp_path / "a.zarr"), "rows/a.zarr", recursive=True)
    rows = open_rows("s3://rows/a.zarr/obsp/distances", storage_options=bucket[1])
    assert (rows.kind, rows.ids(0, 1).tolist()) == ("distances", ["cell0"])


def test_an_empty_folder_with_a_marker_can_take_a_result(bucket, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "s3", bucket[1])
    bucket[0].call_s3("put_object", Bucket="rows", Key="made.zarr/")
    model = SpectralClustering(2, store="s3://rows/made.zarr").fit(X)
    assert (load("s3://rows/made.zarr").labels_ == model.labels_).all()


def test_a_worker_that_cannot_see_the_input_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    array = zarr.create_array("x.zarr", data=X)
    with Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
        [address] = client.run(os.chdir, tmp_path.parent)
        with pytest.raises(ValueError, match=f"worker {re.escape(address)} cannot read"):
            SpectralClustering(2, nan_policy="omit").fit(array)


def test_derived_rows_and_networks_reach_a_worker(tmp_path):
    W = np.kron(np.eye(2), np.ones((8, 8))) + np.eye(16, k=1)
    np.savetxt(tmp_path / "edges.txt", np.argwhere(W), "%d")
    np.save(tmp_path / "triangle.npy", np.triu(W))
    triangles = [tmp_path / "triangle.npy", da.from_array(np.triu(W), 5)]
    with Client(n_workers=1, host="127.0.0.1", dashboard_address=None):
        for source in (open_graph(tmp_path / "edges.txt"), *triangles):
            labels = SpectralClustering(2, affinity="precomputed").fit_predict(source)
            assert (labels == labels[0]).tolist() == [True] * 8 + [False] * 8


def test_a_store_that_is_not_where_a_window_arrives_is_not_read_as_zeros(tmp_path):
    WRITERS["x.zarr"](tmp_path / "x.zarr", X)
    sent = pickle.dumps(open_rows(tmp_path / "x.zarr").window(0, 9))
    shutil.rmtree(tmp_path / "x.zarr")
    with pytest.raises(ValueError, match="cannot read the input.*x.zarr does not exist"):
        pickle.loads(sent).read(0, 9)
