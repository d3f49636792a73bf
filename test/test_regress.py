"""Runs the files of sql/ through make installcheck, and reports each as a test."""

import difflib
import shutil

import pytest
from support import ROOT


@pytest.fixture(scope="module")
def installcheck(server, request):
    """Runs the selected files in one go, and gives the error if there was one."""
    items = [item for item in request.session.items if item.path == request.path]
    names = [item.callspec.params["name"] for item in items]
    shutil.rmtree(ROOT / "results", ignore_errors=True)
    try:
        server.make("-s", "installcheck", f"REGRESS={' '.join(names)}")
    except RuntimeError as error:
        return str(error)
    return None


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("sql/*.sql")))
def test_file(installcheck, name):
    if installcheck is None:
        return
    paths = [f"{directory}/{name}.out" for directory in ("expected", "results")]
    assert all((ROOT / path).exists() for path in paths), installcheck
    expected, actual = ((ROOT / path).read_text().splitlines(keepends=True) for path in paths)
    if expected != actual:
        pytest.fail("".join(difflib.unified_diff(expected, actual, *paths)), pytrace=False)
