"""Fixtures for every pytest file. scripts/cluster provides the server."""

import itertools
import os

import pytest
from support import Server

serial_numbers = itertools.count(1)


def pytest_configure():
    if "SBL_CLUSTER" not in os.environ:
        raise pytest.UsageError("the tests need a throwaway server: run scripts/test [FILE]...")


def pytest_unconfigure(config):
    """Ends the output with one plain line of totals."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and "SBL_CLUSTER" in os.environ:
        passed, failed, errors, skipped = (
            len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped")
        )
        print(f"{passed} passed, {failed + errors} failed" + f", {skipped} skipped" * bool(skipped))


def unique_name(kind):
    return f"{kind}_{os.getpid()}_{next(serial_numbers)}"


@pytest.fixture(scope="session")
def server():
    """The main server, which all tests share: never stop or reconfigure it."""
    return Server()


@pytest.fixture
def db(server):
    """A new connection that sees the extension, and creates its tables in an empty schema."""
    schema = unique_name("schema")
    with server.connect(options=f"-c search_path={schema},public") as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        yield connection


@pytest.fixture
def new_database(server):
    """Makes databases on the main server, and returns a connection to each."""
    connections = []

    def create(extension=True, clauses=""):
        name = unique_name("database")
        server.psql("-c", f"CREATE DATABASE {name} TEMPLATE template0 {clauses}")
        connections.append(server.connect(name))
        if extension:
            connections[-1].execute("CREATE EXTENSION sbl")
        return connections[-1]

    yield create
    for connection in connections:
        connection.close()


@pytest.fixture(scope="module")
def new_server():
    """Starts more servers, which last until the end of the test file."""
    servers = []

    def start(settings=None, extension=True):
        servers.append(Server(unique_name("server")))
        servers[-1].start(settings)
        if extension:
            servers[-1].psql("-c", "CREATE EXTENSION sbl")
        return servers[-1]

    yield start
    for started in servers:
        started.remove()
