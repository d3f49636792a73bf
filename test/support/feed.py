"""A FILTER clause keeps the feed out of a plan, so a query can be run with and without one."""

from support.database import Database

FEED = "Custom Scan (sbl feed)"
PLAIN = "FILTER (WHERE true)"


def assert_same_as_plain(db: Database, query: str) -> None:
    """`query` has {} after each fit."""
    fed, plain = query.format(""), query.format(PLAIN)
    assert FEED in db.plan(fed)
    assert FEED not in db.plan(plain)
    as_text = "SELECT result::text FROM ({}) result"
    assert db.rows(as_text.format(fed)) == db.rows(as_text.format(plain))
