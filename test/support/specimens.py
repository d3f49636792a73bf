"""A fit of every kind with every use of its model, and libraries that are linked for one test."""

import os
import shutil
from pathlib import Path

from support.database import Database
from support.server import ROOT, Server


def load_specimens(db: Database) -> None:
    db.execute((ROOT / "test/instrument/specimens.sql").read_text())


def fits(db: Database) -> dict[str, str]:
    return dict(db.rows("SELECT kind, query FROM fits ORDER BY kind"))


def fit_and_read(db: Database, query: str) -> list[str]:
    """A fit's result, and what each function that reads it gives or says."""
    return db.value("SELECT fit_and_read(%s)", query)


def relink(server: Server, db: Database, name: str, *variables: str) -> Path:
    """Gives the database's later connections a library with the hooks of test/instrument."""
    built = f"build/instrument/{name}.so"
    server.make("-s", "-f", "test/instrument/instrument.mk", "-f", "Makefile", built, *variables)
    library = Path(shutil.move(ROOT / built, Path(os.environ["SBL_PREFIX"], f"{name}.so")))
    library.chmod(0o755)
    db.execute("UPDATE pg_proc SET probin = %s WHERE probin = '$libdir/sbl'", [str(library)])
    return library
