"""Each way to get sbl installs outside the checkout and does the main job."""

import json
import os
import re
import shutil
import zipfile

import pytest
from support import ROOT

# bmi, s5 and bp enter first on the lasso path of Efron et al. (2004).
MAIN_JOB = """
    psql -XqAt -v ON_ERROR_STOP=1 -c 'CREATE EXTENSION sbl' -f data/load.sql -c "
        SELECT 'found ' || ((m).relevant @> '{3, 4, 9}')
        FROM (SELECT sbl_fit(ARRAY[age, sex, bmi, bp, s1, s2, s3, s4, s5, s6], progression) AS m
              FROM diabetes) f"
"""
LIST_PREFIX = 'find "$SBL_PREFIX" ! -type d | sort'


def on_a_bare_server(server, script, *arguments):
    return server.run("scripts/cluster", "run", "--bare", "bash", "-ec", script, "test", *arguments)


def test_archive(server, checkout, tmp_path):
    version = re.search("default_version = '(.*)'", (ROOT / "sbl.control").read_text())[1]
    server.run("make", "-C", checkout, "dist")
    with zipfile.ZipFile(checkout / f"sbl-{version}.zip") as archive:
        archive.extractall(tmp_path)
    shutil.rmtree(checkout)
    source = tmp_path / f"sbl-{version}"

    meta = json.loads((source / "META.json").read_text())
    provided = meta["provides"]["sbl"]
    assert meta["version"] == provided["version"] == version
    assert (source / provided["file"]).exists() and (source / provided["docfile"]).exists()

    script = f"""
        cd "$1"
        {LIST_PREFIX} >../before
        make
        make install DESTDIR="$SBL_PREFIX"
        {MAIN_JOB}
        make installcheck
        make uninstall DESTDIR="$SBL_PREFIX"
        {LIST_PREFIX} >../after
    """
    assert "found true" in on_a_bare_server(server, script, source)
    assert (tmp_path / "after").read_text() == (tmp_path / "before").read_text()


@pytest.mark.skipif(
    "/usr/lib/postgresql/" not in os.environ["SBL_BINDIR"], reason="needs Debian's PostgreSQL"
)
def test_debian_package(server, checkout, tmp_path):
    package = shutil.move(server.run(checkout / "scripts/deb").strip(), tmp_path)
    shutil.rmtree(checkout)
    assert re.search(r"Inst postgresql-\d+-sbl", server.run("apt-get", "-s", "install", package))
    script = f'dpkg-deb --extract "$1" "$SBL_PREFIX" {MAIN_JOB}'
    assert "found true" in on_a_bare_server(server, script, package)


def test_demo_from_a_clone(server, checkout, tmp_path):
    clone = tmp_path / "clone"
    server.run("git", "clone", "-q", checkout.as_uri(), clone)
    shutil.rmtree(checkout)
    question = r"""SELECT 'converged ' || (sbl_fit(i, 'petal_width')).converged FROM iris i;
        \echo socket :HOST"""
    output = server.run(clone / "scripts/demo", "--psql", stdin=question)
    assert re.search(r"^ *bmi\b", output, re.M)
    assert "converged true" in output
    assert not os.path.exists(re.search("socket (/.*)", output)[1])
    assert server.run("git", "-C", clone, "status", "--porcelain") == ""
