"""Tunes Python's garbage collector. The program does this before it imports numpy, so nothing else is imported here."""

import gc

# Start-up, decoding and matching make very many objects, and a full collection walks through everything that has been
# imported. This is set by hand, above the number that start-up makes. A larger value lets more garbage pile up.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def collect_rarely() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
