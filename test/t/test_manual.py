"""Everything that the extension offers is described, in the catalog and on the reference page."""

import re

from support import ROOT

MEMBERS = """
    FROM pg_depend JOIN pg_extension e ON refobjid = e.oid AND extname = 'sbl'
    WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e'"""


def test_every_object_has_a_comment(db):
    rows = db.rows(
        "SELECT pg_describe_object(classid, objid, 0), "
        "obj_description(objid, classid::regclass::name)" + MEMBERS
    )
    assert len(rows) > 30
    # From PostgreSQL 17, the array type that comes with each type is a member too.
    assert [name for name, comment in rows if not comment and not name.endswith("[]")] == []


def test_the_reference_has_every_function_and_option(db):
    page = (ROOT / "docs/reference.md").read_text()
    functions = db.column(
        f"""SELECT DISTINCT proname FROM pg_proc p WHERE oid IN (SELECT objid {MEMBERS})
        AND NOT EXISTS (SELECT FROM pg_aggregate WHERE p.oid IN
            (aggtransfn, aggfinalfn, aggcombinefn, aggserialfn, aggdeserialfn))
        AND NOT EXISTS (SELECT FROM pg_type WHERE p.oid IN
            (typinput, typoutput, typreceive, typsend))
        AND NOT EXISTS (SELECT FROM pg_operator WHERE p.oid = oprcode)
        AND prorettype <> 'internal'::regtype"""
    )
    options = re.findall(r'\{"(\w+)", +OPTION_', (ROOT / "src/pg/options.c").read_text())
    assert len(functions) > 15
    assert len(options) > 15
    assert [name for name in [*functions, *options] if not re.search(rf"`{name}\b", page)] == []
