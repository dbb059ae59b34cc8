"""Topics in short texts, from their sentence embeddings. Needs the `examples` extra.

python examples/sentence_embeddings.py [TEXT_FILE] [N_TOPICS] [REPORT.html]

The file has one text a line, in UTF-8. With no file, the texts are the first sentences of the
standard library's docstrings. The model, all-MiniLM-L6-v2, is downloaded once (90 MB).
"""

import ast
import sys
import sysconfig
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession
from tokenizers import Padding, Tokenizer

from bigspectral import SpectralClustering, plot

MODEL = "Xenova/all-MiniLM-L6-v2"
BATCH = 64


def docstrings() -> list[str]:
    """The distinct opening lines of the docstrings in the standard library's top-level modules."""
    lines = set()
    for path in Path(sysconfig.get_path("stdlib")).glob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and (
                text := ast.get_docstring(node)
            ):
                lines.add(text.splitlines()[0])
    return sorted(line for line in lines if len(line.split()) >= 4)


def download() -> tuple[str, str]:
    return hf_hub_download(MODEL, "tokenizer.json"), hf_hub_download(MODEL, "onnx/model.onnx")


def embed(texts: list[str]) -> np.ndarray:
    """For each text, the mean of the vectors of its first 128 tokens."""
    vocabulary, weights = download()
    tokenizer, network = Tokenizer.from_file(vocabulary).compile(), InferenceSession(weights)
    vectors = np.empty((len(texts), network.get_outputs()[0].shape[-1]), np.float32)
    # Texts of like length share a batch, so that little of it is padding.
    by_length = np.argsort([len(text) for text in texts])
    for batch in np.split(by_length, range(BATCH, len(texts), BATCH)):
        encoded = tokenizer.encode_batch([texts[row] for row in batch], padding=Padding())
        ids = np.array([text.ids for text in encoded], np.int64)
        mask = np.array([text.attention_mask for text in encoded], np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        tokens = network.run(None, inputs)[0]
        vectors[batch] = np.einsum("btv,bt->bv", tokens, mask / mask.sum(axis=1, keepdims=True))
    return vectors


def read_texts(file: str | None) -> list[str]:
    lines = Path(file).read_text("utf-8").splitlines() if file else docstrings()
    return [line for line in lines if line.strip()]


def main(
    file: str | None = None, n_topics: int | str = 20, page: str = "topics.html"
) -> np.ndarray:
    vectors = embed(texts := read_texts(file))

    def fit(rows: np.ndarray) -> SpectralClustering:
        return SpectralClustering(int(n_topics), metric="cosine", random_state=0).fit(rows)

    model = fit(vectors)
    for topic in model.summary(texts=texts).itertuples():
        print(f"Topic {topic.Index}, {topic.size:,} texts: {', '.join(topic.keywords)}")
        print(f"    {topic.examples[0][:90]}")
    plot.write_report(model, page, texts=texts)
    print(f"The report is in {page}.")

    # Suppose that every sixth text is new since last week.
    was_there = np.arange(len(texts)) % 6 > 0
    last_week = fit(vectors[was_there])
    labels = model.labels_like(last_week)
    print(
        f"\nAfter a refit, {np.mean(labels[was_there] == last_week.labels_):.0%} keep their number."
    )
    print(model.changes_since(last_week).round(2).to_string(index=False))
    return labels


if __name__ == "__main__":
    main(*sys.argv[1:])
