"""Reads tables through Lakegate's own scan, and makes up tables and filters to compare it on."""

import json
import random
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import flight
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestWriterV2,
)
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Operation
from pyiceberg.table.update.snapshot import _FastAppendFiles
from pyiceberg.typedef import Record

from harness.server import Server, table_path

ARROW_STREAM = "application/vnd.apache.arrow.stream"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Row = dict[str, Any]


def scan(server: Server, table: str, route: str = "/rows", **query: object) -> pa.Table:
    """scan(server, "a.b", where="n > 5", as_of=...), over HTTP."""
    parameters = {name.rstrip("_").replace("_", "-"): str(value) for name, value in query.items()}
    headers = {"Accept": ARROW_STREAM}
    reply = server.request("GET", table_path(table, route), None, headers, parameters)
    if reply.status != 200:
        reply.ok()
    return pa.ipc.open_stream(reply.body).read_all()


def flight_info(client: flight.FlightClient, **command: object) -> flight.FlightInfo:
    return client.get_flight_info(flight.FlightDescriptor.for_command(json.dumps(command)))


def fetch(client: flight.FlightClient, info: flight.FlightInfo) -> pa.Table:
    """All endpoints at once."""
    with ThreadPoolExecutor(len(info.endpoints)) as pool:
        parts = pool.map(lambda part: client.do_get(part.ticket).read_all(), info.endpoints)
        return pa.concat_tables(parts)


# Few values, so that filters meet rows, bounds and partitions exactly.
VALUES: dict[str, list[Any]] = {
    "n": [-(10**12), -11, -10, -1, 0, 9, 10, 999999999999999999],
    "x": [-1e15, -1.5, 0.1, 2.5],  # No zero: pyarrow's IN misses it where the minimum is -0.0.
    "price": [Decimal(text) for text in ("-999999.99", "-0.01", "0.00", "1.28", "50.00")],
    "word": ["", "..", "50%", "a b", "a+b", "a/b", "ab", "abcdefghijklmnopqrs", "é", "中文", "😀"],
    "day": [date(1969, 12, 31), date(1970, 1, 1), date(2026, 1, 31), date(2026, 2, 1)],
    "ts": [
        EPOCH - timedelta(microseconds=1),
        EPOCH,
        datetime(2026, 1, 31, 23, 59, 59, 123999, UTC),
        datetime(2026, 2, 1, tzinfo=UTC),
    ],
}
ROW_SCHEMA = pa.schema(
    [
        ("id", pa.int32()),
        ("n", pa.int64()),
        ("x", pa.float64()),
        ("price", pa.decimal128(9, 2)),
        ("word", pa.string()),
        ("day", pa.date32()),
        ("ts", pa.timestamp("us", "UTC")),
    ]
)


def random_rows(rng: random.Random, ids: range) -> pa.Table:
    """Values come in runs, which gives pages and row groups narrow bounds."""
    row: Row = dict.fromkeys(VALUES)
    rows = []
    for number in ids:
        for name, values in VALUES.items():
            if rng.random() < 0.1:
                row[name] = rng.choice([*values, None])
        rows.append({"id": number, **row})
    return pa.Table.from_pylist(rows, ROW_SCHEMA)


@dataclass(frozen=True)
class Filter:
    sql: str
    # For PyIceberg, whose negations keep nulls: the same rows, and the rows of NOT (sql).
    matching: str
    failing: str


def _literal(value: object) -> str:
    if isinstance(value, date):
        return f"'{value.isoformat()}'"
    return f"'{value}'" if isinstance(value, str) else str(value)


def _random_predicate(rng: random.Random) -> Filter:
    name = rng.choice(list(VALUES))
    a, b = (_literal(rng.choice(VALUES[name])) for _ in range(2))
    pairs = [
        (f"= {a}", f"!= {a}"),
        (f"< {a}", f">= {a}"),
        (f"> {a}", f"<= {a}"),
        (f"IN ({a}, {b})", f"NOT IN ({a}, {b})"),
        ("IS NULL", "IS NOT NULL"),
    ]
    if name == "word":
        prefix = rng.choice(["a", "ab", "abcdefghijklmnopq", "中"])
        pairs += 2 * [(f"LIKE '{prefix}%'", f"NOT LIKE '{prefix}%'")]
    test, opposite = rng.sample(rng.choice(pairs), 2)
    guard = "" if test.startswith("IS") else f" AND {name} IS NOT NULL"
    return Filter(f"{name} {test}", f"({name} {test}{guard})", f"({name} {opposite}{guard})")


def random_filter(rng: random.Random, depth: int = 2) -> Filter:
    kind = rng.choice(["AND", "OR", "NOT", None]) if depth else None
    if kind is None:
        return _random_predicate(rng)
    left, right = random_filter(rng, depth - 1), random_filter(rng, depth - 1)
    if kind == "NOT":
        return Filter(f"NOT ({left.sql})", left.failing, left.matching)
    dual = "OR" if kind == "AND" else "AND"
    return Filter(
        f"({left.sql} {kind} {right.sql})",
        f"({left.matching} {kind} {right.matching})",
        f"({left.failing} {dual} {right.failing})",
    )


def by_id(table: pa.Table) -> list[Row]:
    return sorted(table.to_pylist(), key=lambda row: row["id"])


class _DeleteManifestWriter(ManifestWriterV2):
    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return {**super()._meta, "content": "deletes"}

    def _with_partition(self, format_version: Any) -> Schema:
        """PyIceberg declares equality_ids as longs, which Java cannot read."""
        text = super()._with_partition(format_version).model_dump_json()
        ids = '"element-id":136,"element":'
        return Schema.model_validate_json(text.replace(f'{ids}"long"', f'{ids}"int"'))


class _AddDeletes(_FastAppendFiles):
    def new_manifest_writer(self, spec: Any) -> ManifestWriterV2:
        output = self.new_manifest_output()
        return _DeleteManifestWriter(spec, self.schema(), output, self.snapshot_id, "deflate")


def delete_keys(table: Table, keys: list[Row]) -> None:
    """Commits an equality delete to an unpartitioned table, as Flink would."""
    schema = table.schema().select(*keys[0])
    path = Path(table.location().removeprefix("file://")) / "data" / f"{uuid.uuid4()}.parquet"
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.Table.from_pylist(keys, schema_to_pyarrow(schema)), path)
    file = DataFile.from_args(
        content=DataFileContent.EQUALITY_DELETES,
        file_path=f"file://{path}",
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=len(keys),
        file_size_in_bytes=path.stat().st_size,
        equality_ids=[field.field_id for field in schema.fields],
    )
    file.spec_id = table.spec().spec_id
    with table.transaction() as change, _AddDeletes(Operation.DELETE, change, table.io) as deletes:
        deletes.append_data_file(file)
