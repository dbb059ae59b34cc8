"""The words that set each cluster's texts apart."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

# As many as fit one line of the report.
_KEYWORDS = 8
# A word that scores under this share of its cluster's best is no keyword.
_FAINT = 0.04


def keywords(
    texts: Iterable[str], labels: np.ndarray, weights: np.ndarray, count: int
) -> list[list[str]]:
    """Per cluster, the words of highest p · log(p / q) · log(1 / r), best first.

    Here p and q are the shares of the cluster's texts, and of all, that hold the word, and r is
    the share of clusters in which it is not rare. So words such as "the" drop out in any language.
    """
    from sklearn.feature_extraction.text import CountVectorizer

    # Vowel signs of Indic scripts are not word characters to Python, and would break words up.
    word = r"\b[^\W\d_][\w\u0300-\u036f\u0900-\u0963\u0966-\u0dff]+"
    counter = CountVectorizer(binary=True, token_pattern=word, dtype=np.float32)
    try:
        holds = counter.fit_transform(texts)
    except ValueError:
        # No text has a word.
        return [[] for _ in range(count)]
    members = csr_array((weights, (labels, np.arange(len(labels)))), shape=(count, len(labels)))
    shares, sizes = csr_array(members @ holds), members.sum(axis=1)
    overall, words = shares.sum(axis=0) / sizes.sum(), counter.get_feature_names_out()
    shares.sort_indices()
    shares.data /= np.repeat(sizes, np.diff(shares.indptr))
    is_used = shares.data > overall[shares.indices] / 4
    spread = np.bincount(shares.indices[is_used], minlength=len(words)) / count
    found = []
    for label in range(count):
        span = slice(*shares.indptr[label : label + 2])
        own, p = shares.indices[span], shares.data[span]
        scores = p * (np.log(p / overall[own]) * -np.log(spread[own]) if count > 1 else -np.log(p))
        best = np.argsort(-scores, kind="stable")[:_KEYWORDS]
        found.append(
            words[own[best[scores[best] > max(1e-9, _FAINT * scores.max(initial=0))]]].tolist()
        )
    return found
