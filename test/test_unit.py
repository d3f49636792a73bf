"""Builds and runs each C program of test/unit, which passes by exiting with 0."""

import pytest
from support import ROOT


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("test/unit/test_*.c")))
def test_program(server, name):
    server.make("-s", "-f", "Makefile", "-f", "test/unit/unit.mk", f"build/unit/{name}")
    server.run(f"build/unit/{name}")
