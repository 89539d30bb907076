"""Appends that PyIceberg built on an old snapshot, and that land all the same."""

import json

import fastavro
import lake
import pytest
from lake import history, ids, rows, twin
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import StringType

from harness.audit import live_files, local_path, read_avro


@pytest.mark.parametrize("format_version", ["1", "2"])
def test_stale_appends_land_in_order(server, catalog, format_version):
    table = lake.create(catalog, {"format-version": format_version})
    on_empty = twin(table)
    table.append(rows(0))
    on_first = twin(table)
    table.append(rows(1))

    on_empty.append(rows(2))
    on_first.append(rows(3, part=1))

    line = history(server)
    assert lake.metadata(server)["format-version"] == int(format_version)
    for count, snapshot in enumerate(line, start=1):
        seen = on_first.scan(snapshot_id=snapshot["snapshot-id"]).to_arrow()
        assert sorted(seen["id"].to_pylist()) == list(range(count))
    assert len(line) == 4


def test_snapshot_keeps_its_id_and_the_clients_list_is_untouched(server, table):
    request = lake.append_request(table, rows(2))
    sent = request["updates"][0]["snapshot"]
    clients_list = local_path(sent["manifest-list"])
    written = clients_list.read_bytes()
    table.append(rows(1))

    reply = lake.send(server, request).ok()

    assert reply["metadata"] == lake.metadata(server)
    assert json.loads(local_path(reply["metadata-location"]).read_text()) == reply["metadata"]
    assert clients_list.read_bytes() == written
    clients_list.unlink()  # As Java's client does once it has its reply.
    assert history(server)[-1]["snapshot-id"] == sent["snapshot-id"]
    assert ids(table) == [0, 1, 2]


def test_chain_of_appends_stays_a_chain(server, table):
    with twin(table).transaction() as chain:
        chain.append(rows(2))
        chain.append(rows(3, part=1))
        chain.append(rows(4))
        sent = [snapshot.snapshot_id for snapshot in chain.table_metadata.snapshots[1:]]
        table.append(rows(1))

    assert [snapshot["snapshot-id"] for snapshot in history(server)[2:]] == sent
    assert ids(table) == [0, 1, 2, 3, 4]
    logged = [entry["snapshot-id"] for entry in lake.metadata(server)["snapshot-log"]]
    assert logged[2:] == sent[-1:]


@pytest.mark.parametrize("merging", ["false", "true"])
def test_manifest_cache_does_not_bring_back_provisional_numbers(server, catalog, merging):
    """A chain reads its own lists, and PyIceberg then remembers their numbers by manifest path."""
    merge = {"commit.manifest-merge.enabled": merging, "commit.manifest.min-count-to-merge": "2"}
    table = lake.create(catalog, merge)
    table.append(rows(0))
    with twin(table).transaction() as chain:
        chain.append(rows(3, 4))
        chain.append(rows(5))
        table.append(rows(1))
        table.append(rows(2))

    table.refresh().append(rows(6))
    table.delete("id = 3")
    table.append(rows(7))

    assert len(history(server)) == 8
    assert ids(table) == [0, 1, 2, 4, 5, 6, 7]


def test_merged_append_neither_repeats_nor_revives_rows(server, catalog):
    merge = {"commit.manifest-merge.enabled": "true", "commit.manifest.min-count-to-merge": "2"}
    table = lake.create(catalog, merge)
    table.append(rows(0))
    table.append(rows(1, part=1))
    stale = twin(table)
    table.delete("part = 1")
    table.append(rows(2))

    stale.append(rows(3))

    assert ids(table) == [0, 2, 3]
    assert len(history(server)) == 5


def test_appends_to_two_branches_get_their_own_sequence_numbers(server, table):
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "audit").commit()
    to_branch = twin(table)
    table.append(rows(1))

    to_branch.append(rows(2), branch="audit")

    assert history(server)[-1]["sequence-number"] == 2
    assert history(server, branch="audit")[-1]["sequence-number"] == 3
    assert (ids(table), ids(table, "audit")) == ([0, 1], [0, 2])


def test_stale_append_to_a_branch_keeps_the_branchs_retention(server, table):
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_branch(first, "audit").commit()
    stale = twin(table)
    table.append(rows(1), branch="audit")
    head = table.snapshot_by_name("audit").snapshot_id
    table.manage_snapshots().create_branch(head, "audit", min_snapshots_to_keep=7).commit()

    stale.append(rows(2), branch="audit")

    assert (ids(table), ids(table, "audit")) == ([0], [0, 1, 2])
    assert len(history(server, branch="audit")) == 3
    assert lake.metadata(server)["refs"]["audit"]["min-snapshots-to-keep"] == 7


def test_staged_snapshot_keeps_its_parent(server, table):
    first = table.current_snapshot().snapshot_id
    stale = twin(table)
    table.append(rows(1))

    stale.append(rows(2), branch=None)

    staged = lake.metadata(server)["snapshots"][-1]
    assert (staged["parent-snapshot-id"], staged["sequence-number"]) == (first, 3)
    assert sorted(file.sequence_number for file in live_files(staged)) == [1, 3]
    assert ids(table) == [0, 1]


def test_append_lands_after_a_new_column_and_a_new_spec(server, table):
    stale = twin(table)
    table.update_schema().add_column("note", StringType()).commit()
    table.update_spec().add_field("id", BucketTransform(4)).commit()
    table.append(rows(1))

    stale.append(rows(2, part=5))

    assert stale.scan("part = 5").to_arrow().to_pylist() == [{"id": 2, "part": 5, "note": None}]
    assert len(history(server)) == 3


def test_guessed_sequence_number_in_a_manifest_is_corrected(server, table):
    """ClickHouse writes the number that it expects, where others leave it to be inherited."""
    request = lake.append_request(table, rows(2))
    snapshot = request["updates"][0]["snapshot"]

    def rewrite(uri, change):
        with local_path(uri).open("rb") as file:
            reader = fastavro.reader(file)
            records = [change(record) for record in reader]
        header = {k: v for k, v in reader.metadata.items() if not k.startswith("avro.")}
        with local_path(uri).open("wb") as file:
            fastavro.writer(
                file, json.loads(reader.metadata["avro.schema"]), records, metadata=header
            )
        read_avro.cache_clear()
        return local_path(uri).stat().st_size

    def with_guess(manifest):
        if manifest["added_snapshot_id"] != snapshot["snapshot-id"]:
            return manifest
        guess = {"sequence_number": 2, "file_sequence_number": 2}
        length = rewrite(manifest["manifest_path"], lambda entry: entry | guess)
        return manifest | {"manifest_length": length}

    rewrite(snapshot["manifest-list"], with_guess)
    table.append(rows(1))

    lake.send(server, request).ok()

    assert sorted(file.sequence_number for file in live_files(history(server)[-1])) == [1, 2, 3]
    assert ids(table) == [0, 1, 2]


def test_append_lands_although_its_parent_has_retired(server, catalog):
    keep_few = {"lakegate.snapshots.target": "3", "lakegate.snapshots.min-age": "0s"}
    table = lake.create(catalog, keep_few | {"lakegate.maintenance": "auto"})
    table.append(rows(0))
    stale = twin(table)
    for row_id in range(1, 9):
        table.append(rows(row_id, part=row_id))
    assert table.snapshot_by_id(stale.current_snapshot().snapshot_id) is None

    stale.append(rows(9, part=9))

    assert ids(table) == list(range(10))
    assert len(history(server)) == 3


def test_append_lands_after_a_restart(server, table):
    stale = twin(table)
    table.append(rows(1))
    server.restart()

    stale.append(rows(2))

    assert ids(table) == [0, 1, 2]
    assert len(history(server)) == 3


def test_client_that_deletes_old_metadata_files_does_no_harm(server, catalog):
    properties = {
        "write.metadata.delete-after-commit.enabled": "true",
        "write.metadata.previous-versions-max": "1",
    }
    table = lake.create(catalog, properties)
    writers = [twin(table), twin(table)]
    for row_id in range(6):
        writers[row_id % 2].append(rows(row_id))

    server.restart()

    assert len(lake.metadata(server)["metadata-log"]) == 1
    assert ids(table) == list(range(6))


def test_appends_land_between_the_gateways_commits(server, table):
    with lake.busy_gateway(server, "db.t") as streamed:
        for row_id in range(1, 11):
            table.append(rows(row_id))

    assert ids(table) == [*range(11), *streamed]
    assert len(history(server)) == 11 + len(streamed)
