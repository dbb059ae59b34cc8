import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import s3fs
from moto.server import ThreadedMotoServer

from bigspectral.inputs import open_rows
from tests.inputs.contract import assert_reads, everything
from tests.inputs.writers import WRITERS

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
