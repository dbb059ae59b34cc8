"""`SpectralClustering` as BERTopic's cluster model. Needs the `examples` extra, and BERTopic.

python examples/bertopic_topics.py [TEXT_FILE] [N_TOPICS]

The texts and their vectors are those of sentence_embeddings.py. The vectors are clustered as they
are, so UMAP is left out, and outliers become BERTopic's topic -1.
"""

import sys

import numpy as np
from bertopic import BERTopic
from bertopic.dimensionality import BaseDimensionalityReduction
from sklearn.feature_extraction.text import CountVectorizer

from bigspectral import SpectralClustering


def find_topics(texts: list[str], vectors: np.ndarray, n_topics: int) -> BERTopic:
    topics = BERTopic(
        umap_model=BaseDimensionalityReduction(),
        hdbscan_model=SpectralClustering(
            n_topics, metric="cosine", outliers="drop", random_state=0
        ),
        vectorizer_model=CountVectorizer(stop_words="english"),
        # With no language, BERTopic loads no embedding model of its own.
        language=None,
    )
    return topics.fit(texts, vectors)


def main(file: str | None = None, n_topics: int | str = 20) -> None:
    from sentence_embeddings import embed, read_texts

    texts = read_texts(file)
    topics = find_topics(texts, embed(texts), int(n_topics))
    print(topics.get_topic_info()[["Count", "Name"]].to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
