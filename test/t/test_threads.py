"""A backend has one thread, even if the OpenBLAS that it loads is a threaded one."""

import glob
import os
from pathlib import Path

import pytest
from support import linear_problem
from support.specimens import relink

# .ci/run unpacks Debian's libopenblas0-pthread, and names the directory that stands for its root.
THREADED = glob.glob(os.environ.get("SBL_THREADED_OPENBLAS", "") + "/usr/lib/*/openblas-pthread")


def fit_and_list_threads(db):
    """The fits are large enough for OpenBLAS to share them out, if it may."""
    x, y, weights = linear_problem(1000, 300, 5, noise=0.01)
    assert db.fit(x, y).weights == pytest.approx(weights, abs=0.01)
    assert db.fit(x[:300, :3], y[:300], kernel="rbf", length_scale=1).n_rows == 300
    return os.listdir(f"/proc/{db.info.backend_pid}/task")


def test_as_built(db):
    assert len(fit_and_list_threads(db)) == 1


def test_loaded_when_the_server_starts(new_server):
    with new_server({"shared_preload_libraries": "sbl"}).connect() as db:
        db.force_parallel()
        assert len(fit_and_list_threads(db)) == 1


@pytest.mark.skipif(not THREADED, reason="needs libopenblas0-pthread, or SBL_THREADED_OPENBLAS")
def test_threaded_openblas(new_server, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "4")
    server = new_server()
    with server.connect() as db:
        link = f"{THREADED[0]}/libopenblas.so.0 -Wl,--disable-new-dtags,-rpath,{THREADED[0]}"
        relink(server, db, "threaded", f"BLAS_LIBS={link}")
    with server.connect() as db:
        threads = fit_and_list_threads(db)
        maps = db.value("SELECT pg_read_file('/proc/self/maps')")
    assert str(Path(THREADED[0]).resolve()) in maps
    assert len(threads) == 1
