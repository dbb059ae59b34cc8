import numpy as np
import pandas as pd
import pytest
from scipy.sparse import block_diag, csr_array

import bigspectral
from bigspectral import SpectralClustering
from bigspectral.cli import main
from bigspectral.interpret.lineage import link


def towns(sizes, seed, noise_columns=0):
    """Rows around fixed centres, and each one's centre. Centres 0 and 1, and 2 and 3, are close."""
    rng = np.random.default_rng(seed)
    centres = np.array([[0, 0], [9, 0], [100, 0], [109, 0], [0, 90], [90, 90], [200, 200]])
    town = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = np.pad(centres[town], ((0, 0), (0, noise_columns)))
    return X + rng.normal(size=X.shape), town


def fit(X, k, **settings):
    return SpectralClustering(k, random_state=0, **settings).fit(X)


def number_by_town(labels, town):
    return {t: int(np.median(labels[town == t])) for t in np.unique(town).tolist()}


@pytest.mark.parametrize("noise_columns", [0, 30])
@pytest.mark.parametrize("seed", range(2))
def test_numbers_continue_on_other_rows_and_a_vanished_one_is_not_reused(seed, noise_columns):
    old_rows, old_town = towns([300, 0, 200, 0, 100, 50, 0], seed, noise_columns)
    new_rows, new_town = towns([80, 0, 150, 0, 400, 0, 200], seed + 9, noise_columns)
    old, new = fit(old_rows, 4), fit(new_rows, 4)
    assert number_by_town(old.labels_, old_town) == {0: 0, 2: 1, 4: 2, 5: 3}
    assert number_by_town(new.labels_like(old), new_town) == {0: 0, 2: 1, 4: 2, 6: 4}
    changes = new.changes_since(old)
    assert changes["change"].tolist() == [*["continued"] * 3, "vanished", "appeared"]
    assert changes[["old", "new"]].fillna(-1).to_numpy()[3:].tolist() == [[3, -1], [-1, 4]]


def test_the_larger_part_of_a_split_or_a_merger_keeps_the_number():
    X, town = towns([100, 300, 0, 0, 200], 0)
    whole, parts = fit(X, 2), fit(X, 3)
    assert number_by_town(parts.labels_like(whole), town) == {0: 2, 1: 0, 4: 1}
    assert number_by_town(whole.labels_like(parts), town) == {0: 0, 1: 0, 4: 1}
    split = parts.changes_since(whole)
    assert split["change"].tolist() == ["split", "split", "continued"]
    np.testing.assert_allclose(split["share_of_old"], [0.75, 0.25, 1], atol=0.03)
    assert whole.changes_since(parts)["change"].tolist() == ["merged", "continued", "merged"]


def test_a_model_is_like_itself_and_earlier_numbers_carry_on(digits):
    model = digits[2]
    np.testing.assert_array_equal(model.labels_like(model), model.labels_)
    given = 100 - 3 * model.labels_
    np.testing.assert_array_equal(model.labels_like(model, given), given)
    for wrong in (given[1:], given // 50, np.roll(given, 1)):
        with pytest.raises(ValueError, match="old_labels"):
            model.labels_like(model, wrong)


def test_sparse_texts_that_lose_most_of_their_length_to_the_projection_continue():
    rng, topic = np.random.default_rng(0), np.arange(900) % 3
    common = rng.random((900, 60)) < np.where(np.arange(60) % 3 == topic[:, None], 0.3, 0.01)
    X = csr_array(np.hstack([common, rng.random((900, 2000)) < 0.01]).astype("float32"))
    old, new = (fit(rows, 3, metric="cosine", projection=10) for rows in (X[:750], X))
    assert np.mean(new.labels_like(old)[:750] == old.labels_) > 0.9
    assert new.changes_since(old)["share_of_old"].min() > 0.85


def test_ids_link_fits_whose_columns_mean_other_things():
    X, town = towns([300, 0, 200, 0, 100], 0)
    frame = pd.DataFrame(X, columns=["a", "b"], index=[f"row {i}" for i in range(len(X))])
    stays = (town > 0) | (np.arange(len(X)) < 100)
    new = fit(-frame[stays][::-1], 3)
    assert number_by_town(new.labels_like(fit(frame, 3)), town[stays][::-1]) == {0: 0, 2: 1, 4: 2}


def test_columns_are_matched_by_name_and_serial_ids_are_not_trusted():
    frames, truths = [], []
    for seed, sizes in enumerate(([300, 0, 200, 0, 100], [100, 0, 200, 0, 300])):
        X, town = towns(sizes, seed)
        frame = pd.DataFrame(X, columns=["a", "b"]).assign(id=range(len(X)))
        frames.append(bigspectral.open_rows(frame.iloc[:, :: 1 - 2 * seed], id_column="id"))
        truths.append(town)
    labels = fit(frames[1], 3).labels_like(fit(frames[0], 3))
    assert number_by_town(labels, truths[1]) == {0: 0, 2: 1, 4: 2}


def test_graphs_without_ids_are_linked_by_position():
    old, new = (
        fit(
            csr_array(block_diag([1 - np.eye(n) for n in sizes])),
            len(sizes),
            affinity="precomputed",
        )
        for sizes in ([10, 20], [10, 20, 30])
    )
    assert new.labels_like(old).tolist() == [1] * 10 + [0] * 20 + [2] * 30


def test_fits_with_nothing_in_common_are_refused(digits):
    with pytest.raises(ValueError, match="cannot be compared"):
        digits[2].labels_like(fit(towns([50, 50], 0)[0], 2))


def test_a_hundred_thousand_clusters_are_linked():
    n = 100_000
    moved, sizes = np.random.default_rng(0).permutation(n), np.full(n, 10)
    ends = np.tile(np.arange(n), 2), np.append(moved, np.roll(moved, 1))
    forth = csr_array((np.repeat([0.9, 0.1], n), ends))
    found = link(forth, forth.T.tocsr(), sizes, sizes, np.arange(n), n)
    np.testing.assert_array_equal(found.numbers[moved], np.arange(n))
    assert found.table()["change"].eq("continued").sum() == n


def test_the_command_line_carries_numbers_from_week_to_week(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    weeks = [300, 0, 200, 0, 100], [100, 0, 300, 0, 0, 200], [200, 0, 100, 0, 0, 0, 300]
    expected = {0: 0, 2: 1, 4: 2}, {0: 0, 2: 1, 5: 3}, {0: 0, 2: 1, 6: 4}
    for week, sizes in enumerate(weeks):
        X, town = towns(sizes, week)
        np.save(f"{week}.npy", X)
        command = f"cluster {week}.npy -k 3 -o {week}.zarr --labels {week}.csv"
        command += f" --like {week - 1}.zarr --changes changes{week}.csv" * bool(week)
        assert main(command.split()) == main(command.split()) == 0
        assert number_by_town(pd.read_csv(f"{week}.csv")["label"], town) == expected[week]
    assert "1 appeared, 2 continued, 1 vanished" in capsys.readouterr().err
    assert pd.read_csv("changes2.csv").set_index("change").loc["vanished", "old"] == 3
    assert main(["predict", "2.zarr", "2.npy", "--labels", "again.npy"]) == 0
    assert number_by_town(np.load("again.npy"), town) == expected[2]
    for refused in ("-o 2.zarr --like 0.zarr", "-o 1.zarr --like 1.zarr --overwrite"):
        assert main(f"cluster 2.npy -k 3 {refused}".split()) == 2
    assert main(["cluster", "2.npy", "-o", "3.zarr", "--like", "absent.zarr"]) == 2
    assert not (tmp_path / "3.zarr").exists()
