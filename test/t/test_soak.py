"""Eight clients mix every kind of fit with predictions. scripts/soak runs it for five minutes."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.specimens import fits, load_specimens

SECONDS = int(os.environ.get("SBL_SOAK_SECONDS", "3"))
CLIENTS = 8
# Caches fill for as long as a client meets new queries, so only a long run can be held to this.
MOST_GROWTH_KB = 512
WARM_SECONDS = 60

REFUSED = """DO $$ BEGIN
    PERFORM sbl_fit(x || CASE WHEN y > 4 THEN 'NaN' ELSE y END, y) FROM arrays;
    RAISE 'not refused';
EXCEPTION WHEN data_exception THEN END $$"""


def write_scripts(db, directory):
    """Returns pgbench's arguments. A client divides by zero if a result is not the usual one."""
    queries = list(fits(db).values())
    for kind in ("row", "rbf", "softmax row", "kernel binary", "offset"):
        table = kind.replace(" ", "_") + "_model"
        db.execute(f"CREATE TABLE {table} (m) AS {fits(db)[kind]}")
        readers = db.column(
            f"SELECT query FROM readers, {table} WHERE takes = pg_typeof(m) AND name !~ 'score' "
            "AND query !~ CASE WHEN (m).details ? 'encoding' THEN 'array_fill' ELSE '_row' END"
        )
        queries += [query.replace("$1", f"(TABLE {table})") for query in readers]
    scripts = [REFUSED]
    for query in queries:
        digest = db.value(f"SELECT md5(({query})::text)")
        scripts.append(f"SELECT 1 / (md5(({query})::text) = '{digest}')::int")
    for i, script in enumerate(scripts):
        (directory / f"{i}.sql").write_text(script + ";\n")
    return [f"-f{directory}/{i}.sql" for i in range(len(scripts))]


def status(pids, field):
    texts = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    return [int(re.search(rf"{field}:\s*(\d+)", text)[1]) for text in texts]


@pytest.mark.timed
def test_mix(db, server, tmp_path):
    load_specimens(db)
    command = ["pgbench", "-n", f"-c{CLIENTS}", f"-T{SECONDS}", *write_scripts(db, tmp_path)]
    name = db.value("SELECT current_schema()")
    connection = f"application_name={name} options='-c search_path={name},public -c jit=off'"
    samples = []
    with ThreadPoolExecutor() as pool:
        run = pool.submit(server.run, *command, connection)
        while not run.done():
            pids = db.column("SELECT pid FROM pg_stat_activity WHERE application_name = %s", name)
            try:
                if len(pids) == CLIENTS:
                    assert status(pids, "Threads") == [1] * CLIENTS
                    samples.append(np.mean(status(pids, "RssAnon")))
            except (OSError, TypeError):
                break  # The clients are leaving.
            time.sleep(SECONDS / 100)
    report = run.result()
    assert "number of failed transactions: 0 " in report
    assert samples
    fifths = [round(np.median(part)) for part in np.array_split(samples, min(5, len(samples)))]
    print(re.search(r"number of transactions actually processed: \d+", report)[0])
    print("private memory of a backend in each fifth of the run, in kB:", *fifths)
    if SECONDS >= 2 * WARM_SECONDS:
        assert fifths[-1] - fifths[-3] < MOST_GROWTH_KB


def test_no_context_grows(db):
    """What the long run shows by the size of a process, this shows by PostgreSQL's own accounts."""
    load_specimens(db)
    everything = ";".join([*fits(db).values(), REFUSED])
    used = []
    for _ in range(4):
        db.execute(everything)
        used.append(db.value("SELECT sum(used_bytes) FROM pg_backend_memory_contexts"))
    assert used[-1] <= used[-2]
