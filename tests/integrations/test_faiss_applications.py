"""LangChain's vector store and Hugging Face's datasets, on the stand-in and on Faiss itself."""

import sys
import zlib

import faiss as real
import numpy as np
import pytest

from tests.support import gaussian
from wgpukernels.integrations import faiss, routing

pytestmark = pytest.mark.slow

DIM = 24
TEXTS = [f"text {number}" for number in range(200)]


@pytest.fixture
def on_both(monkeypatch):
    """Give a function that runs a program with each module as `faiss`. Ours must do it all on the GPU."""

    def run(program):
        lacked, results = [], []
        monkeypatch.setattr(routing, "runs_on_gpu", lambda _, __, lacking=None: not lacked.append(lacking))
        for module in (faiss, real):
            monkeypatch.setitem(sys.modules, "faiss", module)
            results.append(program())
        assert lacked and not any(lacked)
        return results

    return run


def assert_same_answers(got, expected):
    for (names, scores), (expected_names, expected_scores) in zip(got, expected, strict=True):
        assert names == expected_names and names
        np.testing.assert_allclose(scores, expected_scores, 1e-5, 1e-5)


@pytest.mark.filterwarnings("ignore:Relevance scores")
@pytest.mark.parametrize(
    ("strategy", "threshold"), [("EUCLIDEAN_DISTANCE", 1.5), ("MAX_INNER_PRODUCT", 0.25)]
)
def test_langchain(on_both, tmp_path, strategy, threshold):
    from langchain_community.vectorstores import FAISS
    from langchain_community.vectorstores.utils import DistanceStrategy
    from langchain_core.embeddings import Embeddings

    class Hashed(Embeddings):
        def embed_query(self, text):
            row = gaussian(1, DIM, zlib.crc32(text.encode()))[0]
            return (row / np.linalg.norm(row)).tolist()

        def embed_documents(self, texts):
            return [self.embed_query(text) for text in texts]

    embeddings, options = Hashed(), {"distance_strategy": DistanceStrategy[strategy]}
    trusted = {"allow_dangerous_deserialization": True, **options}

    def store_of(texts):
        return FAISS.from_texts(texts, embeddings, [{"odd": int(t[-1]) % 2} for t in texts], texts, **options)

    def answers(store):
        above = store.similarity_search_with_score("a question", 300, score_threshold=threshold)
        assert 0 < len(above) < store.index.ntotal / 2
        for hits in (
            above,
            store.similarity_search_with_score("text 50", 4, filter={"odd": 0}),
            store.similarity_search_with_relevance_scores("text 51", 4),
            store.max_marginal_relevance_search_with_score_by_vector(embeddings.embed_query("more"), k=5),
        ):
            yield [document.page_content for document, _ in hits], [score for _, score in hits]

    def program():
        store = store_of(TEXTS[:100])
        found = [*answers(store)]
        store.add_texts(TEXTS[100:150], ids=TEXTS[100:150])
        store.delete(TEXTS[:100:3])
        found += answers(store)
        store.merge_from(store_of(TEXTS[150:]))
        store.save_local(tmp_path)
        loaded = FAISS.load_local(tmp_path, embeddings, **trusted)
        for each in (
            store,
            loaded,
            FAISS.deserialize_from_bytes(store.serialize_to_bytes(), embeddings, **trusted),
        ):
            assert type(each.index).__module__.startswith(sys.modules["faiss"].__name__)
            found += answers(each)
        return found, (tmp_path / "index.faiss").read_bytes()

    (got, our_file), (expected, their_file) = on_both(program)
    assert_same_answers(got, expected)
    assert our_file == their_file


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric_type": real.METRIC_INNER_PRODUCT, "faiss_verbose": False},
        {"string_factory": "SQ8", "train_size": 150},
        {"string_factory": "HNSW32,Flat"},
    ],
    ids=["flat", "inner product", "SQ8", "HNSW"],
)
def test_datasets(on_both, tmp_path, options):
    from datasets import Dataset

    x, q = gaussian(200, DIM), gaussian(3, DIM, 1)

    def answers(dataset):
        if "HNSW" in options.get("string_factory", ""):
            dataset.get_index("row").faiss_index.hnsw.efSearch = 200
        scores, examples = dataset.get_nearest_examples("row", q[0], k=5)
        yield examples["text"], scores
        for scores, examples in zip(*dataset.get_nearest_examples_batch("row", q, k=5), strict=True):
            yield examples["text"], scores

    def program():
        dataset = Dataset.from_dict({"text": TEXTS, "row": x})
        dataset.add_faiss_index("row", batch_size=64, **options)
        dataset.save_faiss_index("row", path := tmp_path / "index.faiss")
        found = [*answers(dataset)]
        dataset.drop_index("row")
        dataset.load_faiss_index("row", path)
        return [*found, *answers(dataset)]

    assert_same_answers(*on_both(program))
