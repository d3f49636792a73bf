import pytest


@pytest.fixture
def checkout(server, tmp_path):
    """A repository, away from this one, that holds the files as they are now."""
    copy = tmp_path / "checkout"
    server.run("bash", "-ec", 'source scripts/lib.sh; copy_checkout "$1"', "copy", copy)
    return copy
