"""Many stock PyIceberg processes append to one table, with retries off."""

import lake
import pyiceberg
import pytest

from harness.audit import orphaned_data_files
from harness.pyiceberg_writers import OLD_VERSION, Job, run_writers


@pytest.mark.parametrize("version", [pyiceberg.__version__, OLD_VERSION])
@pytest.mark.parametrize("writers", [20, 50])
def test_no_writer_fails(server, catalog, writers, version):
    table = lake.create(catalog, {"lakegate.maintenance": "auto"})

    outcomes = run_writers(Job(server.url, "db.t", writers, appends=2), version == OLD_VERSION)

    assert {outcome.version for outcome in outcomes} == {version}
    assert [failure for outcome in outcomes for failure in outcome.failures] == []
    assert lake.ids(table) == list(range(2 * writers))
    appends = [s for s in lake.history(server) if s["summary"]["operation"] == "append"]
    found_by_writers = [found for outcome in outcomes for found in outcome.snapshot_ids]
    assert {snapshot["snapshot-id"] for snapshot in appends} == set(found_by_writers)
    assert len(appends) == 2 * writers
    assert not orphaned_data_files(lake.metadata(server))


def test_without_rebase_all_but_one_fail(server, catalog):
    table = lake.create(catalog, {"lakegate.commit.rebase": "off"})

    outcomes = run_writers(Job(server.url, "db.t", writers=20, appends=1))

    failures = [failure for outcome in outcomes for failure in outcome.failures]
    assert len(failures) == 19
    assert all("CommitFailedException" in failure for failure in failures)
    assert lake.ids(table) == [row_id for outcome in outcomes for row_id in outcome.ids]
