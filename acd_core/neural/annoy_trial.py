"""A program that exits with an error if Annoy crashes or finds the wrong neighbours.

Annoy is compiled for the processor that installs it, and with unsafe arithmetic, so an installation can be faulty.
"""

import math
import random
import sys

N_ITEMS, N_DIMENSIONS, N_NEIGHBOURS = 200, 64, 5

if __name__ == "__main__":
    from annoy import AnnoyIndex

    rng, index = random.Random(0), AnnoyIndex(N_DIMENSIONS, "angular")
    points = [[rng.random() - 0.5 for _ in range(N_DIMENSIONS)] for _ in range(N_ITEMS)]
    vectors = [[x / length for x in point] for point in points for length in [math.hypot(*point)]]
    for number, vector in enumerate(vectors):
        index.add_item(number, vector)
    index.build(2, n_jobs=1)
    for query in vectors[:3]:
        _, distances = index.get_nns_by_vector(query, N_NEIGHBOURS, 4 * N_ITEMS, include_distances=True)
        truths = sorted(math.dist(query, vector) for vector in vectors)[:N_NEIGHBOURS]
        if len(distances) != N_NEIGHBOURS or not math.dist(distances, truths) < 0.01:
            sys.exit("it finds the wrong neighbours")
