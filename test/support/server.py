"""The servers of the throwaway cluster that scripts/cluster runs this process in."""

import os
import subprocess
from pathlib import Path
from typing import Any

from support.database import Database

ROOT = Path(__file__).resolve().parents[2]


class Server:
    """One server. `host` is its socket directory, which also holds data/ and log."""

    def __init__(self, name: str = "main") -> None:
        self.name = name
        self.host = f"{os.environ['SBL_CLUSTER']}/{name}"

    def start(self, settings: dict[str, object] | None = None) -> None:
        self._control("start", settings)

    def restart(self, settings: dict[str, object] | None = None) -> None:
        self._control("restart", settings)

    def stop(self) -> None:
        self._control("stop")

    def crash(self) -> None:
        """Stops with no checkpoint, so that the next start has to recover."""
        self._control("crash")

    def remove(self) -> None:
        self._control("remove")

    def connect(self, dbname: str = "postgres", **parameters: Any) -> Database:
        return Database.open(self.host, dbname, **parameters)

    def log(self) -> str:
        return Path(self.host, "log").read_text(errors="replace")

    def run(self, *command: str | Path, dbname: str = "postgres", stdin: str = "") -> str:
        """Runs a client program or a script against this server, and returns its output."""
        done = subprocess.run(
            command,
            env=os.environ | {"PGHOST": self.host, "PGDATABASE": dbname},
            cwd=ROOT,
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-4000:]}\n{done.stderr}")
        return done.stdout

    def psql(self, *arguments: str | Path, dbname: str = "postgres", stdin: str = "") -> str:
        """Runs psql from the top of the checkout, and stops at the first error."""
        options = ["-Xq", "-v", "ON_ERROR_STOP=1"]
        return self.run("psql", *options, *arguments, dbname=dbname, stdin=stdin)

    def make(self, *arguments: str) -> str:
        """Runs make in the checkout, for the PostgreSQL that this server runs."""
        return self.run("bash", "-c", 'source scripts/lib.sh; pg_make "$@"', "make", *arguments)

    def _control(self, action: str, settings: dict[str, object] | None = None) -> None:
        options = [word for k, v in (settings or {}).items() for word in ("-c", f"{k}={v}")]
        self.run(ROOT / "scripts/cluster", "server", self.name, action, *options)
