import pytest


@pytest.fixture
def folder(tmp_path):
    """An empty folder for the files that a test groups."""
    (tmp_path / "music").mkdir()
    return tmp_path / "music"
