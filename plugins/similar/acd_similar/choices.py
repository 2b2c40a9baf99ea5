"""The paper's two choices."""

from enum import StrEnum


class Distance(StrEnum):
    EUCLIDEAN = "euclidean"
    COSINE = "cosine"


class Pairs(StrEnum):
    """Whether there are as many pairs of different classes as of one, or all that there happen to be."""

    BALANCED = "balanced"
    UNBALANCED = "unbalanced"
