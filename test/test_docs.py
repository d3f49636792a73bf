"""Runs the ```sql blocks of each page, in order, in a new database that has the sample tables."""

import re
from collections import Counter

import pytest
from support import ROOT


def examples(page):
    return re.findall(r"^ *```sql\n(.*?)^ *```$", (ROOT / page).read_text(), re.M | re.S)


PAGES = sorted(str(p.relative_to(ROOT)) for p in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def test_a_reader_can_follow_every_page_in_one_database():
    script = "".join(block for page in PAGES for block in examples(page))
    created = Counter(re.findall(r"CREATE (?:TABLE|VIEW) (\w+)", script))
    assert len(created) > 10
    assert [name for name, count in created.items() if count > 1] == []


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_page(server, new_database, tmp_path, page):
    script = "".join(examples(page))
    creates_extension = re.search(r"CREATE EXTENSION (IF NOT EXISTS )?sbl\b", script)
    dbname = new_database(extension=not creates_extension).info.dbname
    server.psql("-f", "data/load.sql", dbname=dbname)
    # Examples may write files, and may read data/ as from the top of the checkout.
    (tmp_path / "data").symlink_to(ROOT / "data")
    server.psql("--echo-errors", "-c", f"\\cd '{tmp_path}'", "-f", "-", dbname=dbname, stdin=script)
