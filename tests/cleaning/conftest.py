"""These tests move small text files that are named like audio, so that they need no search."""

import pytest

from tests.cleaning.collection import Collection


@pytest.fixture
def collection(tmp_path):
    return Collection(tmp_path.resolve())
