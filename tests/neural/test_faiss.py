"""The faiss index's files, whose blocks of codes are padded and mapped."""

import faiss
import numpy as np
import pytest

from acd_faiss.index import Faiss


@pytest.fixture(scope="module")
def vectors():
    vectors = np.random.default_rng(0).normal(size=(3001, 64)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.fixture(scope="module")
def opened(vectors, tmp_path_factory):
    path = tmp_path_factory.mktemp("faiss") / "segment"
    Faiss().build(vectors, path)
    return Faiss().open(path, 64)


@pytest.mark.parametrize("count", [8, 32])
def test_every_vector_is_its_own_nearest_neighbour(vectors, opened, count):
    rows, cosines = opened.search(vectors, count)

    assert rows[:, 0].tolist() == list(range(len(vectors)))
    assert cosines[:, 0] == pytest.approx(1, abs=0.3)


def test_the_padding_of_the_lists_takes_no_neighbours_place(vectors, opened):
    _, cosines = opened.search(vectors, 8)

    assert cosines.min() > 0


def test_the_mapped_blocks_are_aligned_as_faiss_expects(opened):
    lists = opened.index.invlists

    assert {int(lists.get_codes(number)) % 32 for number in range(lists.nlist) if lists.list_size(number)} == {0}


def test_an_index_file_of_format_1_gives_the_neighbours_that_it_did(vectors, tmp_path):
    index = faiss.index_factory(64, "IVF4,PQ16x8np", faiss.METRIC_INNER_PRODUCT)
    index.pq.cp.niter, index.nprobe = 2, 4
    index.train(vectors)
    index.add(vectors)
    faiss.write_index(index, str(tmp_path / "segment"))

    rows, _ = Faiss().open(tmp_path / "segment", 64).search(vectors[:50], 8)

    assert rows.tolist() == index.search(vectors[:50], 8)[1].tolist()
