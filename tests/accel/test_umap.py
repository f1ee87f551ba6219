"""umap-learn's own class, fitted on the GPU. Its code takes long to compile, so these tests are slow."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier

X, Y = (each[:600] for each in load_digits(return_X_y=True))
X = X + np.random.default_rng(0).random(X.shape) / 10  # so that no distances tie

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:n_jobs value")]


@pytest.fixture(scope="module")
def umap():
    import umap

    return umap


def test_a_fit_has_the_originals_graph_and_state(umap, accel):
    model = umap.UMAP(random_state=0, n_epochs=100, local_connectivity=1.5)
    found, expected = accel.both(lambda: clone(model).fit(X[:500]), "UMAP.fit")
    assert vars(found).keys() == vars(expected).keys()
    assert type(found.graph_) is type(expected.graph_) and abs(found.graph_ - expected.graph_).max() < 0.011
    for name in ("_sigmas", "_rhos", "_a", "_b"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), 1e-3)
    assert found._input_hash == expected._input_hash and found.embedding_.dtype == expected.embedding_.dtype
    assert trustworthiness(X[:500], found.embedding_) > trustworthiness(X[:500], expected.embedding_) - 0.01

    pickled = pickle.dumps(found)
    assert b"wgpukernels" not in pickled
    found = pickle.loads(pickled)
    np.testing.assert_array_equal(found.transform(X[:500]), found.embedding_)
    placed = accel.both(lambda: found.transform(X[500:]), "UMAP.transform")
    assert placed[0].dtype == placed[1].dtype
    labeller = KNeighborsClassifier().fit(found.embedding_, Y[:500])
    assert min(labeller.score(each, Y[500:]) for each in placed) > 0.8
    restored = found.inverse_transform(found.embedding_[:20])
    assert np.linalg.norm(restored - X[:20]) < 0.8 * np.linalg.norm(X.mean(axis=0) - X[:20])


def test_labels_sparse_rows_and_a_second_fit(umap, accel):
    model = umap.UMAP(metric="cosine", n_epochs=50, init=X[:, 20:22]).fit(X)
    places = model.set_params(init="spectral", n_components=3).fit_transform(
        sparse.csr_matrix(X[:300]), Y[:300]
    )
    assert model.transform(sparse.csr_matrix(X[300:305])).shape == (5, 3)
    assert accel.reports == [("UMAP.fit", None)] * 2 + [("UMAP.transform", None)]
    assert KNeighborsClassifier().fit(places, Y[:300]).score(places, Y[:300]) > 0.98


@pytest.mark.parametrize("options", [{"min_dist": 2}, {"n_jobs": 0}, {"metric": "dots"}, {"init": "none"}])
def test_errors_are_the_originals(umap, accel, options):
    def caught():
        with pytest.raises(ValueError) as info:
            umap.UMAP(**options).fit(X)
        return str(info.value)

    assert caught() == accel.plain(caught)


def test_an_argument_that_we_lack_goes_to_the_original(umap, accel):
    assert sparse.issparse(umap.UMAP(transform_mode="graph").fit_transform(X[:100]))
    assert [(name, "transform_mode" in refusal) for name, refusal in accel.reports] == [("UMAP.fit", True)]
