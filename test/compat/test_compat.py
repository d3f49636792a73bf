"""Every version restores the dumps of all earlier ones, and predicts from them as they did.

A dump never changes once its version is released. To add that of a new version:

    scripts/cluster run sh -c 'psql -Xq -f test/compat/freeze.sql && pg_dump -O -n frozen' |
        grep -v '^\\\\.*restrict' >test/compat/VERSION.dump
"""

from pathlib import Path

import pytest

DUMPS = sorted(Path(__file__).parent.glob("*.dump"))


def test_this_version_has_a_dump(db):
    version = db.value("SELECT extversion FROM pg_extension WHERE extname = 'sbl'")
    assert version in [dump.stem for dump in DUMPS]


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)
def test_restore(server, new_database, dump):
    db = new_database()
    server.psql("-f", dump, dbname=db.info.dbname)
    then, now = (
        {(kind, row): numbers for kind, row, numbers in db.rows(f"TABLE frozen.{table}")}
        for table in ("predicted", "predictions")
    )
    assert len({kind for kind, _ in then}) >= 26
    assert now.keys() == then.keys()
    for key, numbers in then.items():
        assert now[key] == pytest.approx(numbers, rel=1e-9, abs=1e-12), key
    for table in ("models", "classifiers"):
        assert all(db.column(f"SELECT sbl_summary(m) FROM frozen.{table}"))
