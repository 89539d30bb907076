"""Stale commits from PyIceberg that must be refused, and the settings that move the line."""

import time

import lake
import pytest
from lake import history, ids, rows, twin
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.types import StringType

from harness.audit import live_files

FLINK = {"flink.job-id": "a", "flink.operator-id": "b", "flink.max-committed-checkpoint-id": "1"}
SPARK = {"spark.sql.streaming.queryId": "a", "spark.sql.streaming.epochId": "1"}
KAFKA_CONNECT = {"kafka.connect.offsets.control.a": '{"0":1}', "kafka.connect.commit-id": "c"}


def refused():
    return pytest.raises(CommitFailedException)


def set_property(table, key, value):
    table.transaction().set_properties({key: value}).commit_transaction()


def test_append_whose_list_lacks_live_files_is_refused(server, table):
    request = lake.append_request(table, rows(2))
    table.append(rows(1))
    head = table.current_snapshot()
    request["requirements"][0]["snapshot-id"] = head.snapshot_id
    request["updates"][0]["snapshot"] |= {
        "parent-snapshot-id": head.snapshot_id,
        "sequence-number": head.sequence_number + 1,
    }

    assert lake.send(server, request).status == 409
    assert ids(table) == [0, 1]


@pytest.mark.parametrize("stale", [False, True])
def test_file_that_is_already_live_is_not_added_again(server, table, stale):
    writer = twin(table)
    table.append(rows(1))
    newest = max(live_files(history(server)[-1]), key=lambda file: file.sequence_number)
    if not stale:
        writer.refresh()
    [task] = table.scan("id = 1").plan_files()

    with (
        refused() as refusal,
        writer.transaction() as transaction,
        transaction.update_snapshot().fast_append() as append,
    ):
        append.append_data_file(task.file)

    assert newest.path in str(refusal.value)
    assert ids(table) == [0, 1]


@pytest.mark.parametrize(
    "table_options",
    [{"keyed": True}, {"properties": {"write.merge.isolation-level": "serializable"}}],
    ids=["identifier fields", "serializable"],
)
def test_two_merges_cannot_insert_one_key_into_different_partitions(catalog, table_options):
    table = lake.create(catalog, **table_options)
    table.append(rows(0))
    second = twin(table)
    table.upsert(rows(7, part=1), join_cols=["id"])

    with refused():
        second.upsert(rows(7, part=2), join_cols=["id"])

    assert ids(table) == [0, 7]


def test_keyed_table_takes_stale_appends_of_other_keys(catalog):
    table = lake.create(catalog, keyed=True)
    stale = twin(table)
    table.append(rows(1, 2, part=1))

    stale.append(rows(8, 9, part=2))

    assert ids(table) == [1, 2, 8, 9]


def test_upsert_that_updates_is_judged_as_a_whole(server, table):
    stale = twin(table)
    table.append(rows(1, part=1))

    with refused():
        stale.upsert(rows(0, 1, part=2), join_cols=["id"])

    assert len(history(server)) == 2
    assert ids(table) == [0, 1]


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.delete("part = 0"),
        lambda table: table.overwrite(rows(5)),
        lambda table: table.dynamic_partition_overwrite(rows(5)),
    ],
    ids=["delete", "overwrite", "dynamic overwrite"],
)
def test_refusal_names_the_commit_partition_and_files(table, change):
    stale = twin(table)
    table.append(rows(1))
    [rivals_task] = table.scan("id = 1").plan_files()

    with refused() as refusal:
        change(stale)

    assert str(table.current_snapshot().snapshot_id) in str(refusal.value)
    assert "part=0" in str(refusal.value)
    assert rivals_task.file.file_path.rsplit("/", 1)[1] in str(refusal.value)
    assert ids(table) == [0, 1]


def test_other_partitions_alone_do_not_make_a_delete_safe(table):
    stale = twin(table)
    table.append(rows(0, part=1))

    with refused():
        stale.delete("id = 0")

    assert ids(table) == [0, 0]


def test_snapshot_isolation_checks_files_only(server, catalog):
    table = lake.create(catalog, {"lakegate.commit.rebase": "snapshot-isolation"})
    table.append(rows(0, 1, 2))
    first, second = twin(table), twin(table)
    table.append(rows(0, 3, part=1))

    first.delete("id = 0")
    with refused():
        second.delete("id = 1")

    # The anomaly that this mode allows: the row that arrived meanwhile escapes the filter.
    assert ids(table) == [0, 1, 2, 3]
    assert len(history(server)) == 3


@pytest.mark.parametrize("switch", ["property", "header", "summary"])
def test_rebase_can_be_turned_off(server, table, switch):
    off = {"lakegate.commit.rebase": "off"}
    if switch == "property":
        set_property(table, *off.popitem())
    headers = {"header.Lakegate-Rebase": "off"} if switch == "header" else {}
    summary = off if switch == "summary" else {}
    writer = server.catalog(**headers).load_table("db.t")
    table.append(rows(1))

    with refused():
        writer.append(rows(2), snapshot_properties=summary)
    writer.refresh().append(rows(3), snapshot_properties=summary)

    assert ids(table) == [0, 1, 3]


@pytest.mark.parametrize(
    ("marker", "other_writer"),
    [
        (FLINK, FLINK | {"flink.job-id": "z"}),
        (SPARK, SPARK | {"spark.sql.streaming.queryId": "z"}),
        (KAFKA_CONNECT, {"kafka.connect.offsets.control.z": "{}", "kafka.connect.commit-id": "d"}),
        ({"my-offset": "1"}, {"their-offset": "1"}),
    ],
    ids=["flink", "spark", "kafka connect", "unknown"],
)
def test_streaming_writer_is_fenced_by_itself_only(table, marker, other_writer):
    successor, zombie = twin(table), twin(table)
    table.append(rows(1), snapshot_properties=other_writer)

    successor.append(rows(2), snapshot_properties=marker)
    with refused():
        zombie.append(rows(2), snapshot_properties=marker)

    assert ids(table) == [0, 1, 2]


def test_an_engine_cannot_write_the_servers_summary_keys(table):
    table.append(rows(1), snapshot_properties={"lakegate.same-rows": "true", "team": "a"})

    summary = table.refresh().current_snapshot().summary.additional_properties
    assert summary["team"] == "a"
    assert "lakegate.same-rows" not in summary


def test_summary_keys_can_be_ignored(table):
    set_property(table, "lakegate.commit.ignore-summary-keys", "team,trace-id")
    stale = twin(table)
    table.append(rows(1), snapshot_properties={"trace-id": "a"})

    stale.append(rows(2), snapshot_properties={"trace-id": "b"})

    assert stale.current_snapshot().summary["trace-id"] == "b"
    assert ids(table) == [0, 1, 2]


@pytest.mark.parametrize(
    "also",
    [
        lambda transaction: transaction.set_properties(offset="7"),
        lambda transaction: transaction.update_schema().add_column("note", StringType()).commit(),
    ],
    ids=["property", "schema"],
)
def test_stale_append_with_another_change_is_refused_whole(server, table, also):
    stale = twin(table)
    table.append(rows(1))
    before = lake.metadata(server)

    with refused(), stale.transaction() as transaction:
        transaction.append(rows(2))
        also(transaction)

    assert lake.metadata(server) == before


def test_append_is_refused_once_a_column_became_required(table):
    stale = twin(table)
    table.append(rows(1))
    table.update_schema(allow_incompatible_changes=True).update_column(
        "part", required=True
    ).commit()

    with refused():
        stale.append(rows(2, part=None))

    assert ids(table) == [0, 1]


def test_append_is_refused_only_if_a_rollback_undid_its_parent(table):
    first = table.current_snapshot().snapshot_id
    on_first = twin(table)
    table.append(rows(1))
    on_undone = twin(table)
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    table.append(rows(2))

    with refused():
        on_undone.append(rows(3))
    on_first.append(rows(4))

    assert ids(table) == [0, 2, 4]


def test_append_does_not_cross_a_format_upgrade(catalog):
    table = lake.create(catalog, {"format-version": "1"})
    table.append(rows(0))
    stale = twin(table)
    table.transaction().upgrade_table_version(2).commit_transaction()
    table.append(rows(1))

    with refused():
        stale.append(rows(2))

    assert ids(table) == [0, 1]


def test_append_does_not_reach_a_new_table_of_the_same_name(catalog):
    stale = lake.create(catalog)
    catalog.drop_table("db.t")
    table = lake.create(catalog)

    with refused():
        stale.append(rows(1))

    assert ids(table) == []


def test_stale_rollback_is_refused(table):
    first = table.current_snapshot().snapshot_id
    table.append(rows(1))
    stale = twin(table)
    table.append(rows(2))

    with refused():
        stale.manage_snapshots().rollback_to_snapshot(first).commit()

    assert ids(table) == [0, 1, 2]


def test_loser_gets_a_turn_beside_a_busy_stream(server, table, proxy):
    set_property(table, "commit.retry.num-retries", "4")
    set_property(table, "lakegate.commit.turn", "30s")
    # Far longer than the stream's pauses, so only a turn at the head lets a retry land.
    proxy.rival = lambda: time.sleep(0.4)
    loser = RestCatalog("proxied", uri=proxy.url).load_table("db.t")

    with lake.busy_gateway(server, "db.t") as streamed:
        loser.delete("part = 0")

    assert [commit.reply.status for commit in proxy.commits()] == [409, 200]
    assert ids(table) == streamed


def test_turn_ends_although_the_loser_never_returns(server, table):
    set_property(table, "commit.retry.num-retries", "4")
    request = lake.append_request(table, rows(1), snapshot_properties=SPARK)
    table.append(rows(1), snapshot_properties=SPARK)
    assert lake.send(server, request, {"X-Client-Version": "Apache Iceberg 1.12.0"}).status == 409

    table.append(rows(2))

    assert ids(table) == [0, 1, 2]
