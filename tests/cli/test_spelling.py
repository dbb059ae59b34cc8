import pytest

from bigspectral.cli.spelling import as_options


@pytest.mark.parametrize(
    ("message", "spelt"),
    [
        ("Use nan_policy='omit'.", "Use --nan-policy omit."),
        (
            "Raise memory_limit, or lower n_neighbors.",
            "Raise --memory-limit, or lower --n-neighbors.",
        ),
        ("metric must be a name; got 'n_jobs'.", "--metric must be a name; got 'n_jobs'."),
        ("error: metric must be a name.", "error: --metric must be a name."),
        ("Give header=True or header=False.", "Give --header or --no-header."),
        (
            "Give id_column=0, exclude=['a b', \"it's\"]",
            "Give --id-column 0 --exclude 'a b' 'it'\"'\"'s'",
        ),
    ],
)
def test_settings_become_options(message, spelt):
    assert as_options(message) == spelt


@pytest.mark.parametrize(
    "message",
    [
        "Column 'n_clusters' of n_jobs.csv",
        "In n_jobs/a or b/n_jobs or key=3/c",
        "The store is full.",
    ],
)
def test_names_paths_and_plain_words_stay(message):
    assert as_options(message) == message
