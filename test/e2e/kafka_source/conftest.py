"""One broker for all of these tests. Each has its own topics and group."""

import uuid

import pytest

from harness.kafka import Kafka, Registry, to_toml, wait_for_source

QUICK = {
    "heartbeat.interval.ms": 100,
    "fetch.wait.max.ms": 50,
    "topic.metadata.refresh.interval.ms": 500,
}


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with Kafka(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture
def registry():
    with Registry() as running:
        yield running


class Source:
    """The source "s" of a running server."""

    def __init__(self, server, group):
        self.server = server
        self.group = group

    def until(self, condition):
        return wait_for_source(self.server, "s", condition)

    def caught_up(self):
        status = self.until(
            lambda s: s["state"] == "stopped" or (s["lag"] == 0 and s["partitions"])
        )
        assert status["state"] != "stopped", status["error"]
        return status

    def stopped(self):
        return self.until(lambda s: s["state"] == "stopped")["error"]

    def command(self, action, *flags):
        return self.server.cli("sources", action, "s", *flags).stdout

    def rows(self, table="db.t", by="id"):
        return sorted(self.server.read(table).to_pylist(), key=lambda row: row[by])

    def ids(self):
        return sorted(self.server.read("db.t", selected_fields=("id",))["id"].to_pylist())

    def dead_letters(self, table="db.t"):
        return self.rows(f"{table}_dead_letters", by="position")


@pytest.fixture
def start_source(kafka, start_server, tmp_path):
    """start_source(*topics, on_error="fail") reads into db.t. A setting of None is left out."""

    def start(*topics, properties=None, flags=(), env=None, **settings):
        name = uuid.uuid4().hex
        source = {
            "name": "s",
            "brokers": kafka.brokers,
            "topics": topics,
            "table": "db.t",
            "group": name,
            "linger": "20ms",
            "properties": {k: v for k, v in (QUICK | (properties or {})).items() if v is not None},
        } | {key.replace("_", "-"): value for key, value in settings.items()}
        config = tmp_path / f"{name}.toml"
        config.write_text(to_toml([{k: v for k, v in source.items() if v is not None}]))
        return Source(start_server("--config", str(config), *flags, env=env), source["group"])

    return start
