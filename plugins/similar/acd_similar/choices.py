"""The two choices that the paper compares: the distance to rank by, and the pairs to train on."""

from enum import StrEnum


class Distance(StrEnum):
    EUCLIDEAN = "euclidean"
    COSINE = "cosine"


class Pairs(StrEnum):
    """Balanced training uses as many pairs of different classes as of the same class. Unbalanced uses all pairs."""

    BALANCED = "balanced"
    UNBALANCED = "unbalanced"
