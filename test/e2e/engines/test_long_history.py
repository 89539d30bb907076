"""A table's cost does not grow with the number of commits that it has had."""

import lake
import pytest
from lake import rows

from harness.audit import ancestry, local_path, read_avro
from harness.duck import duckdb_session
from harness.native_commits import append_natively
from harness.waiting import wait_until

CHECKPOINT = {
    "flink.job-id": "job",
    "flink.operator-id": "sink",
    "flink.max-committed-checkpoint-id": "41",
}
STAGES, COMMITS_PER_STAGE = 10, 10_000
MAX_LOAD_BYTES = 150_000


@pytest.mark.slow
def test_metadata_levels_off_and_an_old_checkpoint_stays_findable(server, catalog):
    table = lake.create(catalog, {"lakegate.maintenance": "auto"})
    table.append(rows(1), snapshot_properties=CHECKPOINT)
    [task] = table.scan().plan_files()
    manifest_counts = []

    for _ in range(STAGES):
        commits = append_natively(
            server,
            "db.t",
            200,
            commits=COMMITS_PER_STAGE,
            data_file=local_path(task.file.file_path),
        )
        assert {outcome for _, _, outcome in commits} == {"ok"}
        # The list is folded in the background, a moment after the commits.
        wait_until(lambda: len(server.request("GET", lake.path()).body) < MAX_LOAD_BYTES)
        reply = server.request("GET", lake.path())
        line = ancestry(reply.ok()["metadata"])
        assert any(CHECKPOINT.items() <= snapshot["summary"].items() for snapshot in line)
        manifest_counts.append(len(read_avro(line[-1]["manifest-list"])))

    assert max(manifest_counts) < 300, manifest_counts
    count = duckdb_session(server.url).execute("SELECT sum(id) FROM lake.db.t").fetchall()
    assert count == [(1 + STAGES * COMMITS_PER_STAGE,)]
