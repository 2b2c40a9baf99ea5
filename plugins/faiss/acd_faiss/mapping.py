"""Stores a fast-scan index so that it can be mapped from its file, and worker processes can share its memory.

faiss reads such an index into memory, but it does map a plain IVFPQ index. So the blocks of codes are stored unchanged
in the lists of a plain index, and are lent to a fast-scan index when the file is opened.
"""

from __future__ import annotations

from pathlib import Path

import faiss
import numpy as np

# The size of a code that faiss can scan in blocks.
CODE_BITS = 4
# faiss expects each block at an address that is a multiple of this.
_ALIGNMENT_BYTES = 32


def write_index(index: faiss.IndexIVFPQFastScan, path: Path) -> None:
    stored = _like(index, faiss.IndexIVFPQ)
    for number in range(index.nlist):
        if size := index.invlists.list_size(number):
            # A list's last block is stored whole. Its spare places get the row number -1.
            rows = faiss.rev_swig_ptr(index.invlists.get_ids(number), size)
            rows = np.pad(rows, (0, -size % index.bbs), constant_values=-1)
            stored.invlists.add_entries(number, len(rows), faiss.swig_ptr(rows), index.invlists.get_codes(number))
    # A first pass only counts the bytes, so that no further copy of the index is held in memory.
    sizes_bytes = []

    def count(data: bytes) -> int:
        sizes_bytes.append(len(data))
        return len(data)

    faiss.write_index(stored, faiss.PyCallbackIOWriter(count))
    with path.open("wb") as file:
        # The lists come last and hold whole blocks, so leading zeros that align the end of the file align them all.
        file.write(bytes(-sum(sizes_bytes) % _ALIGNMENT_BYTES))
        faiss.write_index(stored, faiss.PyCallbackIOWriter(file.write))


def map_index(path: Path) -> faiss.IndexIVF:
    mapped = np.memmap(path, np.uint8, "r")
    contents = mapped[np.flatnonzero(mapped[:_ALIGNMENT_BYTES])[0] :]
    stored = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(contents), len(contents)))
    stored.referenced_objects = [mapped]
    if stored.pq.nbits != CODE_BITS:
        # Libraries of format 1 hold a true IVFPQ index, with codes of 8 bits.
        return stored
    index = _like(stored, faiss.IndexIVFPQFastScan)
    index.replace_invlists(stored.invlists, False)
    return index


def _like[Kind: faiss.IndexIVF](model: faiss.IndexIVF, kind: type[Kind]) -> Kind:
    """Return an index of another kind with the centroids and the size of `model`, and with empty lists."""
    index: Kind = kind(model.quantizer, model.d, model.nlist, model.pq.M, model.pq.nbits, model.metric_type)
    index.pq, index.ntotal, index.is_trained, index.by_residual = model.pq, model.ntotal, True, False
    # The model owns memory that the new index uses, so it must live as long.
    index.referenced_objects = [model]
    return index
