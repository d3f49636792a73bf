"""examples/scheduled under real pg_cron: no row is lost or counted twice, whatever goes wrong.

pg_cron's finest schedule is a minute, so the tests start the job by restarting the server.
"""

import time

import pytest
from support.compare import assert_same_model

CRON = {"shared_preload_libraries": "pg_cron", "cron.use_background_workers": "on"}
LATE_ROW = "INSERT INTO sales (store, day, price, units) VALUES ('north', '2025-01-03', 7, 50)"
# Holds a run after it has written the statistics, for as long as the table `gate` has a row.
GATE = """
    CREATE TABLE gate ();
    CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        WHILE EXISTS (TABLE gate) LOOP PERFORM pg_sleep(0.01); END LOOP;
        RETURN NULL;
    END $$;
    CREATE TRIGGER gate AFTER INSERT ON models EXECUTE FUNCTION wait_at_gate();
"""


class Job:
    def __init__(self, server):
        self.server = server
        self.output = server.run("examples/scheduled/run")
        self.db = server.connect()
        self.db.execute(GATE)

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not self.db.value(f"SELECT {condition}"):
            assert time.monotonic() < deadline, self.db.rows("TABLE cron.job_run_details")
            time.sleep(0.01)

    def wait_until_a_run_waits(self, event):
        self.wait_until(f"EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = '{event}')")

    def start(self, crash=False):
        self.db.execute("DELETE FROM cron.job_run_details")
        self.db.close()
        if crash:
            self.server.crash()
        self.server.restart()
        self.db = self.server.connect()

    def finish(self, runs=1):
        self.db.execute("DELETE FROM gate")
        self.wait_until(f"count(*) = {runs} FROM cron.job_run_details WHERE status = 'succeeded'")

    def count(self, table):
        return self.db.value(f"SELECT count(*) FROM {table}")

    def assert_every_row_counts_once(self):
        counted = "SELECT store, day, (sbl_solve(stats)).n_rows FROM daily_stats ORDER BY 1, 2"
        present = "SELECT store, day, count(*) FROM sales GROUP BY 1, 2 ORDER BY 1, 2"
        assert self.db.rows(counted) == self.db.rows(present)
        assert_same_model(
            self.db.model("SELECT sbl_solve(sbl_merge(stats)) FROM daily_stats"),
            self.db.model(
                """SELECT sbl_fit(s, 'units', '{"exclude": ["id", "store", "day"]}') FROM sales s"""
            ),
        )


@pytest.fixture(scope="module")
def job(server, new_server):
    with server.connect() as db:
        if not db.rows("SELECT 1 FROM pg_available_extensions WHERE name = 'pg_cron'"):
            pytest.skip("this PostgreSQL has no pg_cron")
    started = Job(new_server(CRON))
    yield started
    started.db.close()


def test_the_example_shows_what_entered_and_left(job):
    job.assert_every_row_counts_once()
    changes = job.db.rows(
        """SELECT entered, "left" FROM feature_changes WHERE store = 'north' ORDER BY id"""
    )
    assert {"price", "temperature"} <= set(changes[0][0])
    assert "channel=app" in changes[1][0]
    assert "discount" in changes[0][0] + changes[1][0]
    assert "temperature" in changes[2][1]
    assert "channel=app" in job.output


def test_a_rerun_changes_nothing(job):
    state = "SELECT xmin::text FROM daily_stats UNION ALL SELECT id::text FROM models ORDER BY 1"
    before = job.db.rows(state)
    job.start()
    job.finish()
    assert job.db.rows(state) == before
    job.assert_every_row_counts_once()


def test_late_rows_and_corrections(job):
    job.db.execute("UPDATE sales SET units = units + 5, day = day + 1 WHERE id = 1")
    job.db.execute("DELETE FROM sales WHERE day = '2025-01-09' OR id = 1000")
    job.db.execute("INSERT INTO gate DEFAULT VALUES")
    job.start()
    job.wait_until_a_run_waits("PgSleep")
    job.db.execute(LATE_ROW)
    with job.server.connect() as slow, slow.transaction():
        # This row's id is the lower, but it commits after a whole run has seen the higher.
        slow.execute(LATE_ROW.replace("north", "south"))
        job.db.execute(LATE_ROW)
        job.finish()
        job.db.execute("SELECT nightly()")
    job.db.execute("SELECT nightly()")
    job.assert_every_row_counts_once()


def test_two_overlapping_runs(job):
    models = job.count("models")
    job.db.execute("CALL sell(91, 91); INSERT INTO gate DEFAULT VALUES")
    job.db.execute("SELECT cron.schedule('twin', '@reboot', 'SELECT nightly()')")
    job.start()
    job.wait_until_a_run_waits("PgSleep")
    job.wait_until_a_run_waits("relation")
    job.finish(runs=2)
    job.db.execute("SELECT cron.unschedule('twin')")
    assert job.count("models") == models + 2
    job.assert_every_row_counts_once()


def test_a_server_stopped_mid_job(job):
    models = job.count("models")
    job.db.execute("CALL sell(92, 92); INSERT INTO gate DEFAULT VALUES")
    job.start()
    job.wait_until_a_run_waits("PgSleep")
    job.start(crash=True)
    job.finish()
    assert job.count("models") == models + 2
    job.assert_every_row_counts_once()


def test_a_run_reads_only_the_new_rows_and_those_that_judge_it(job):
    job.db.execute("CALL sell(93, 93); ANALYZE")
    with job.server.connect() as db, db.transaction():
        db.execute("SELECT nightly()")
        read = db.value(
            "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables "
            "WHERE relname = 'sales'"
        )
    # Two stores, with 200 rows a day; the planner looks at a few more.
    assert 2 * 200 * 3 <= read < 2 * 200 * 4


def test_a_model_that_fails_on_fresh_rows_is_not_promoted(job):
    serving = "SELECT model::text FROM current_models WHERE store = 'north'"
    before = job.db.value(serving)
    job.db.execute("UPDATE sales SET units = 0 WHERE store = 'north' AND day = '2025-03-25'")
    job.db.execute("SELECT nightly()")
    assert job.db.row(
        "SELECT promoted, rmse > 1.5 * incumbent_rmse FROM models ORDER BY id DESC LIMIT 1"
    ) == (False, True)
    assert job.db.value(serving) == before


def test_a_table_that_is_emptied_and_loaded_again(job):
    job.db.execute("TRUNCATE sales; CALL sell(1, 3)")
    job.db.execute("SELECT nightly()")
    job.assert_every_row_counts_once()
