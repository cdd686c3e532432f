"""Small recommenders. Each takes a users by items matrix of interactions and scores every pair."""

import numpy as np

from pusula.demo.shop import Scores


def newest_first(interactions: Scores) -> Scores:
    """Items are numbered as they arrive."""
    return np.broadcast_to(np.arange(interactions.shape[1], dtype=np.float64), interactions.shape)


def popularity(interactions: Scores) -> Scores:
    return np.broadcast_to(interactions.sum(axis=0), interactions.shape)


def item_knn(interactions: Scores, neighbours: int = 30) -> Scores:
    """Cosine similarity, keeping each item's nearest neighbours."""
    together = interactions.T @ interactions
    size = np.sqrt(np.maximum(np.diag(together), 1))
    similarity = together / np.outer(size, size)
    np.fill_diagonal(similarity, 0)
    similarity[similarity < np.sort(similarity, axis=0)[-neighbours]] = 0
    return np.asarray(interactions @ similarity, np.float64)


def matrix_factorisation(interactions: Scores, factors: int = 9) -> Scores:
    """A truncated SVD, with each item's column scaled so that best-sellers do not take up the factors."""
    scaled = interactions / np.sqrt(np.maximum(interactions.sum(axis=0), 1))
    item_factors = np.linalg.eigh(scaled.T @ scaled).eigenvectors[:, -factors:]
    return np.asarray(scaled @ item_factors @ item_factors.T, np.float64)


MODELS = {
    "newest-first": newest_first,
    "popularity": popularity,
    "item-knn": item_knn,
    "matrix-factorisation": matrix_factorisation,
}
