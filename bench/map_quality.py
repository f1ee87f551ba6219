"""Measures of how well a map keeps the structure of its rows. They use none of the library."""

import numpy as np
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import KNeighborsClassifier

K, SAMPLED = 15, 2000


class Judge:
    """Judges maps of `x` by a sample of its rows, whose neighbours are ranked among all of them."""

    def __init__(self, x, labels, metric="euclidean"):
        self.labels, self.sample = labels, np.random.default_rng(0).permutation(len(x))[:SAMPLED]
        self.distances = self.others(x, metric)
        self.class_distances = pdist(self.centres(x), metric)

    def others(self, x, metric="euclidean"):
        distances = pairwise_distances(x[self.sample], x, metric)
        distances[np.arange(len(self.sample)), self.sample] = np.inf
        return distances

    def centres(self, x):
        return np.array([x[self.labels == label].mean(axis=0) for label in np.unique(self.labels)])

    def __call__(self, places, new_places=None, new_labels=None):
        near = np.argpartition(self.others(places), K)[:, :K]
        ranks = np.array(
            [1 + (row < row[ids, None]).sum(axis=1) for row, ids in zip(self.distances, near, strict=True)]
        )
        votes = [np.bincount(each).argmax() for each in self.labels[near]]
        scores = {
            "trustworthiness": 1 - 2 * np.maximum(ranks - K, 0).mean() / (2 * len(places) - 3 * K - 1),
            "neighbours kept": np.mean(ranks <= K),
            "accuracy": np.mean(votes == self.labels[self.sample]),
            "order of classes": spearmanr(self.class_distances, pdist(self.centres(places))).statistic,
        }
        if new_places is not None:
            scores["accuracy of new rows"] = (
                KNeighborsClassifier(K).fit(places, self.labels).score(new_places, new_labels)
            )
        return scores
