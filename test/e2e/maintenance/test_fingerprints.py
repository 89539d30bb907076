"""A task that is given its dry run's fingerprint removes that, or nothing."""

import pytest

from harness.audit import local_path
from harness.maintenance import age
from harness.server import table_path


def add_day(server, day):
    server.post_rows("db.t", [{"ts": f"2020-01-{day:02}T00:00:00"}], wait="visible")


def add_orphan(server, day):
    folder = server.call("GET", "/v1/namespaces/db/tables/t")["metadata"]["location"]
    path = local_path(folder) / "metadata" / f"orphan-{day}"
    path.write_text("x")
    age(path)


@pytest.mark.parametrize(
    ("task", "grow", "count"),
    [
        ("expire-partitions?", add_day, "partitions"),
        ("expire-snapshots?retain-last=1&", add_day, "snapshots"),
        ("remove-orphans?", add_orphan, "orphans"),
    ],
)
def test_a_run_removes_only_what_was_shown(server, task, grow, count):
    rules = ["--property=lakegate.maintenance=off", "--property=lakegate.partitions.max-count=1"]
    server.cli("create", "db.t", "ts timestamp", "--partition-by=day(ts)", *rules)
    add_day(server, 1)
    path = table_path("db.t", f"/maintenance/{task}")
    for day in (2, 3):
        shown = server.call("POST", f"{path}dry-run=true")
        grow(server, day)
        refused = server.request("POST", f"{path}wait=true&if-fingerprint={shown['fingerprint']}")
        assert refused.status == 422
        assert "nothing was removed" in refused.json()["error"]["message"]

    shown = server.call("POST", f"{path}dry-run=true")
    assert shown["result"][count] == 2
    job = server.call("POST", f"{path}wait=true&if-fingerprint={shown['fingerprint']}")
    assert job["result"][count] == 2
