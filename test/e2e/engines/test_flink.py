"""Flink's two Iceberg sinks in a real job that crashes once, with every commit overtaken."""

import itertools

import lake
import pytest
from lake import history, ids
from pyiceberg.types import LongType

from harness import jvm
from harness.duck import duckdb_session

ROWS, KEYS = 600, 40
# Flink's own start scripts pass these, for Kryo.
OPENS = [f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("lang", "nio", "util")]


@pytest.mark.slow
def test_appends_and_upserts_land_exactly_once(server, catalog, proxy, tmp_path):
    appended = lake.create(catalog, name="appended")
    upserted = lake.create(catalog, name="upserted")
    upserted.update_schema().add_column("latest", LongType()).commit()
    rival_ids, streamed = itertools.count(1_000_000), []

    def overtake():
        row = {"id": next(rival_ids), "part": 99}
        for name in ("db.appended", "db.upserted"):
            server.post_rows(name, [row], wait="visible")
        streamed.append(row["id"])

    proxy.rival = overtake

    flags = [*jvm.LEAN_FLAGS, *OPENS, f"-Djava.io.tmpdir={tmp_path}"]
    arguments = [proxy.url, str(ROWS), str(KEYS)]
    jvm.run_checked(jvm.java_command("flink", "CountingJob", *arguments, flags=flags))

    assert proxy.refusals() == []
    assert len(proxy.commits()) >= 8
    assert ids(appended) == [*range(ROWS), *sorted(streamed)]
    # PyIceberg cannot read equality deletes.
    latest = "SELECT id, latest FROM lake.db.upserted WHERE part = 0 ORDER BY id"
    assert duckdb_session(server.url).execute(latest).fetchall() == [
        (key, ROWS - KEYS + key) for key in range(KEYS)
    ]
    for name in ("appended", "upserted"):
        summaries = [snapshot["summary"] for snapshot in history(server, name)]
        key = "flink.max-committed-checkpoint-id"
        checkpoints = [int(summary[key]) for summary in summaries if key in summary]
        assert checkpoints == sorted(set(checkpoints))
