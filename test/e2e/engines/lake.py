"""The small table that these tests share, and ways to look at it."""

import json
import threading
from contextlib import contextmanager

import pyarrow as pa
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import CommitTableRequest, TableIdentifier
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import LongType, NestedField

from harness.audit import audit

JSON = {"Content-Type": "application/json"}
BY_PART = PartitionSpec(PartitionField(2, 1000, IdentityTransform(), "part"))
# Every refusal reaches the test, and every snapshot is one that the test made.
QUIET = {"commit.retry.num-retries": "0", "lakegate.maintenance": "off"}


def schema(keyed=False):
    return Schema(
        NestedField(1, "id", LongType(), required=keyed),
        NestedField(2, "part", LongType()),
        identifier_field_ids=[1] if keyed else [],
    )


def create(catalog, properties=None, name="t", keyed=False):
    """Makes db.<name>, partitioned by `part`."""
    catalog.create_namespace_if_not_exists("db")
    return catalog.create_table(
        f"db.{name}", schema(keyed), partition_spec=BY_PART, properties=QUIET | (properties or {})
    )


def rows(*ids, part=0):
    fields = [pa.field("id", pa.int64(), nullable=False), pa.field("part", pa.int64())]
    return pa.table([list(ids), [part] * len(ids)], schema=pa.schema(fields))


def twin(table):
    """Another client's view of the table as it is now. It falls behind until it commits."""
    return table.catalog.load_table(table.name())


def ids(table, ref="main"):
    fresh = twin(table)
    snapshot = fresh.snapshot_by_name(ref)
    scan = fresh.scan(snapshot_id=snapshot and snapshot.snapshot_id, selected_fields=("id",))
    return sorted(scan.to_arrow()["id"].to_pylist())


def path(name="t"):
    return f"/v1/namespaces/db/tables/{name}"


def metadata(server, name="t"):
    return server.call("GET", path(name))["metadata"]


def history(server, name="t", branch="main"):
    """The branch's snapshots, oldest first. Fails if they break the specification."""
    return audit(metadata(server, name), branch)


def append_request(table, data, **options):
    """Writes the files of an append, and returns the request that PyIceberg would send."""
    transaction = table.transaction()
    transaction.append(data, **options)
    request = CommitTableRequest(
        identifier=TableIdentifier(namespace=table.name()[:-1], name=table.name()[-1]),
        requirements=transaction._requirements,
        updates=transaction._updates,
    )
    return json.loads(request.model_dump_json())


def send(server, request, headers=None, to=None):
    return server.request("POST", to or path(), json.dumps(request), JSON | (headers or {}))


@contextmanager
def busy_gateway(server, table, first_id=1_000_000, part=99):
    """Commits one row after another through the gateway. Yields the ids acknowledged so far."""
    sent, errors, done = [], [], threading.Event()

    def post():
        row_id = first_id + len(sent)
        server.post_rows(table, [{"id": row_id, "part": part}], wait="visible")
        sent.append(row_id)

    def stream():
        try:
            while not done.wait(0.05):
                post()
        except Exception as error:
            errors.append(error)

    post()
    thread = threading.Thread(target=stream)
    thread.start()
    try:
        yield sent
    finally:
        done.set()
        thread.join()
    assert not errors
