"""Fixtures that run the real binary."""

# Before pyarrow, which would load the system's older libstdc++.
import sqlite3  # noqa: F401

import pytest

from harness.postgres import Postgres
from harness.server import Server
from harness.spark import spark_session


def pytest_collection_modifyitems(items):
    # The files that set their own timeouts take longest, so they start first.
    longest = {item.path for item in items if item.get_closest_marker("timeout")}
    items.sort(key=lambda item: item.path not in longest)
    # A slow test may first fetch a whole engine, or wait while another process does.
    for item in items:
        if item.get_closest_marker("slow") and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(1800))


@pytest.fixture
def start_server(tmp_path):
    """start_server(*flags, env=None) gives a running Server with an empty data folder."""
    servers = []

    def start(*flags, env=None):
        servers.append(Server(tmp_path / f"server-{len(servers)}", *flags, env=env))
        return servers[-1].start()

    yield start
    crashed = [server.log_path for server in servers if server.crashed]
    for server in servers:
        server.kill()
        print(server.log()[-8000:])  # Shown only if the test failed.
    assert not crashed, "the server ended by itself"


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def catalog(server):
    """A stock PyIceberg catalog on `server`."""
    return server.catalog()


@pytest.fixture
def spark(server):
    """A Spark session on `server`, which gets the namespace db."""
    with spark_session(server.url) as session:
        session.sql("CREATE NAMESPACE db")
        yield session


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as running:
        yield running
