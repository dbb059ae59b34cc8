import csv
from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import block_diag, csr_array

import bigspectral
from bigspectral import SpectralClustering
from bigspectral.cli import main
from bigspectral.interpret import exemplars
from bigspectral.interpret.keywords import keywords
from bigspectral.interpret.marks import column_means, describe_marks
from bigspectral.interpret.membership import as_model
from bigspectral.interpret.summary import summarize
from bigspectral.labels.hierarchy import Hierarchy
from bigspectral.pipeline.model import Model

RNG = np.random.default_rng(0)
KIND = RNG.permutation(np.repeat([0, 1, 2], [150, 100, 50]))
PEOPLE = pd.DataFrame(
    RNG.normal([40, 30_000, 2], [1, 500, 0.1], (300, 3)) + np.diag([20, 20_000, 3])[KIND],
    columns=["age", "income", "pets"],
    index=[f"person {i}" for i in range(300)],
)
TEXTS = [f"what is the {['pension', 'salary', 'vet'][k]} for {i}" for i, k in enumerate(KIND)]


@pytest.fixture(scope="module")
def model():
    return SpectralClustering(3, standardize=True, random_state=0).fit(PEOPLE)


@pytest.mark.parametrize("data", [None, PEOPLE.assign(note="text").iloc[:, ::-1]])
def test_a_loaded_store_gives_means_in_the_columns_own_units(model, data, tmp_path):
    model.save(tmp_path / "r.zarr")
    summary = bigspectral.load(tmp_path / "r.zarr").summary(data)
    assert summary["size"].tolist() == [150, 100, 50]
    means = PEOPLE.groupby(KIND).mean()
    np.testing.assert_allclose(summary.filter(like="mean "), means, rtol=1e-5)
    income = f"income: high, {means['income'][1]:,.0f} (overall {PEOPLE['income'].mean():,.0f})"
    assert summary["marks"][1][0] == income
    for label, names in summary["typical_rows"].items():
        assert (KIND[PEOPLE.index.get_indexer(names)] == label).sum() == 5


def test_other_columns_can_describe_the_clusters(model):
    summary = model.summary(pd.DataFrame({"flat": 1.0, "has a pet": KIND == 2}))
    assert summary["marks"][2] == ["has a pet: high, 1.00 (overall 0.17)"]


def test_clusters_sampled_a_few_at_a_time_still_have_their_marks(model, monkeypatch):
    monkeypatch.setattr(exemplars, "_BATCH_ROWS", 20)
    summary = model.summary()
    assert [marks[0].split(":")[0] for marks in summary["marks"]] == list(PEOPLE)
    np.testing.assert_allclose(summary.filter(like="mean "), PEOPLE.groupby(KIND).mean(), rtol=0.05)


@given(st.integers(0, 999), st.booleans())
def test_means_and_deviations_agree_with_pandas(seed, is_sparse):
    rng = np.random.default_rng(seed)
    X, labels = rng.normal(size=(60, 4)), rng.permutation(np.arange(60) % 4 - 1)
    X = X * (X > 0) if is_sparse else np.where(rng.random(X.shape) < 0.05, np.nan, X + 1e3)
    chunks = csr_array(X) if is_sparse else X
    pieces = [(chunks[i : i + 20], labels[i : i + 20], np.ones(20)) for i in (0, 20, 40)]
    kept = pd.DataFrame(X)[labels >= 0]
    expected = kept.groupby(labels[labels >= 0]).mean(), kept.mean(), kept.std(ddof=0)
    for found, wanted in zip(column_means(pieces, (3, 4)), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-6)


def test_constant_columns_mark_nothing():
    assert describe_marks(np.ones((2, 1)), np.ones(1), np.zeros(1), ["a"]) == [[], []]


@pytest.mark.parametrize("kind", [list, np.array, lambda t: pd.Series(t, index=range(300, 0, -1))])
def test_keywords_and_examples(model, kind):
    summary = model.summary(texts=kind(TEXTS))
    assert summary["keywords"].tolist() == [["pension"], ["salary"], ["vet"]]
    rows = PEOPLE.index.get_indexer(summary["typical_rows"][1])
    assert summary["examples"][1] == [TEXTS[row] for row in rows]


def test_keywords_in_other_scripts_and_of_no_words(model):
    found = keywords(["это кошка", "это собака", "हिन्दी это"], np.arange(3), np.ones(3), 3)
    assert found == [["кошка"], ["собака"], ["हिन्दी"]]
    summary = model.summary(texts=[None, np.nan, "12"] * 100)
    assert summary["keywords"].tolist() == [[]] * 3
    assert set(summary["examples"].sum()) <= {"", "12"}


@pytest.mark.parametrize(
    "given", [{"texts": TEXTS[1:]}, {"texts": "note"}, {"texts": PEOPLE}, {"data": PEOPLE[1:]}]
)
def test_data_and_texts_of_other_rows_are_refused(model, given):
    with pytest.raises(ValueError, match="300 rows|a list or a column"):
        model.summary(**given)


def test_the_parent_is_the_cluster_at_the_next_coarser_level(model):
    model = as_model(model)
    tree = Hierarchy(KIND.astype(np.int32), np.array([[0, 2, 1, 2], [1, 3, 2, 3.0]]), [2, 3])
    result = replace(model.result, clustering=replace(model.result.clustering, hierarchy=tree))
    assert summarize(Model(result, model.settings))["parent"].tolist() == [0, 1, 0]


def test_the_typical_rows_of_a_graph_are_its_hubs():
    wheel = np.roll(np.eye(12), 1, axis=0)
    wheel[5] = 1 - np.eye(12)[5]
    W = csr_array(block_diag([np.maximum(wheel, wheel.T)] * 2))
    summary = SpectralClustering(2, affinity="precomputed", random_state=0).fit(W).summary()
    assert sorted(rows[0] for rows in summary["typical_rows"]) == [5, 17]


@pytest.mark.parametrize("name", ["in.csv", "in.parquet", "in.h5ad"])
def test_one_command_leads_from_a_file_with_texts_to_a_summary(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = PEOPLE.assign(said=[f"=1+1;-A1 {text}" for text in TEXTS], key=PEOPLE.index)
    if name == "in.h5ad":
        anndata.AnnData(PEOPLE.to_numpy(), table[["said", "key"]]).write_h5ad(name)
    elif name == "in.csv":
        table.to_csv(name, index=False)
    else:
        table[["said", "key"]].assign(v=list(PEOPLE.to_numpy())).to_parquet(name, index=False)
    fit = f"cluster {name} -k 3 --standardize --id-column key -o r.zarr --report page.html"
    assert main(f"{fit} --text-column said --summary s.csv".split()) == 0
    with (tmp_path / "s.csv").open(newline="") as file:
        lines = list(csv.DictReader(file))
    assert [line["keywords"] for line in lines] == ["pension", "salary", "vet"]
    assert lines[0]["examples"].startswith("'=1+1;'-A1 what is the pension")
    assert "<bdi>salary</bdi>" in (tmp_path / "page.html").read_text("utf-8")

    later = ["report", "r.zarr", "-o", "page.html", "--text-column", "said", "--overwrite"]
    assert main([*later, "--summary", "s.parquet"]) == 0
    assert pd.read_parquet("s.parquet")["examples"][0][0].startswith("=1+1;-A1 what")
    assert main([*later, "--summary", name]) == main([*later, "--summary", "s.txt"]) == 2
    (tmp_path / name).unlink()
    assert main(later) == 2


def test_cells_fitted_on_components_are_marked_by_their_genes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    genes = csr_array(np.eye(40)[10 * KIND])
    cells = anndata.AnnData(genes, obsm={"X_pca": (PEOPLE / PEOPLE.std()).to_numpy()})
    cells.var_names = [f"gene {i}" for i in range(40)]
    cells.write_h5ad("in.h5ad")
    assert main(["cluster", "in.h5ad", "--key", "obsm/X_pca", "-k", "3", "--summary", "s.tsv"]) == 0
    marks = pd.read_csv("s.tsv", sep="\t")["marks"]
    assert marks[2].startswith("gene 20: high, 1.00 (overall 0.17)")
