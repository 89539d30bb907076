"""What Debezium itself makes of a PostgreSQL database gives tables that equal it."""

import json
import subprocess
from contextlib import contextmanager
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pytest

from harness import jvm
from harness.postgres import Postgres
from harness.reading import by_id, scan

pytestmark = pytest.mark.slow

LARGE = "FROM generate_series(1, 3000) g"
# PostgreSQL's type, a value, and how to read what to_json makes of it.
COLUMNS = {
    "flag": ("boolean", "true", bool),
    "small": ("smallint", "-32768", int),
    "big": ("bigint", "-9223372036854775807", int),
    "single": ("real", "1.5", float),
    "wide": ("double precision", "-1e-300", float),
    "price": ("numeric(38, 10)", "-1234567890123456789012345678.0123456789", Decimal),
    "free": ("numeric", "-0.000123", lambda x: format(x, "f")),
    "day": ("date", "'1969-12-31'", date.fromisoformat),
    "clock": ("time", "'23:59:59.999999'", time.fromisoformat),
    "clock3": ("time(3)", "'00:00:00.001'", time.fromisoformat),
    "stamp": ("timestamp", "'1969-12-31 23:59:59.999999'", datetime.fromisoformat),
    "stamp3": ("timestamp(3)", "'2026-01-31 12:00:00.123'", datetime.fromisoformat),
    "zoned": (
        "timestamptz",
        "'2026-01-31 12:00:00.123999+02'",
        lambda x: datetime.fromisoformat(x).astimezone(UTC),
    ),
    "token": ("uuid", "gen_random_uuid()", UUID),
    "doc": ("jsonb", """'{"a": "é"}'""", lambda x: json.dumps(x, ensure_ascii=False)),
    "prices": ("numeric(12, 2)[]", "ARRAY[-1.28, 0, NULL]", list),
    # These are stored out of line, so an update leaves them out.
    "body": ("text", f"(SELECT string_agg(md5(g::text), '😀') {LARGE})", str),
    "bytes": (
        "bytea",
        f"(SELECT string_agg(sha256(g::text::bytea), '') {LARGE})",
        lambda x: bytes.fromhex(x[2:]),
    ),
    "words": ("text[]", f"ARRAY(SELECT md5(g::text) {LARGE})", list),
    "ints": ("int[]", f"ARRAY(SELECT hashint4(g) {LARGE})", list),
    "longs": ("bigint[]", f"ARRAY(SELECT hashint4(g)::bigint {LARGE})", list),
    "tokens": ("uuid[]", f"ARRAY(SELECT gen_random_uuid() {LARGE})", lambda x: [*map(UUID, x)]),
    "days": (
        "date[]",
        f"ARRAY(SELECT date '2026-01-31' + hashint4(g) % 20000 {LARGE})",
        lambda x: [*map(date.fromisoformat, x)],
    ),
}
VALUES = ", ".join(value for _, value, _ in COLUMNS.values())
CHANGES = f"""
INSERT INTO things VALUES (3, {VALUES}), (4, {VALUES});
INSERT INTO things (id) VALUES (5), (6);
UPDATE things SET small = 7 WHERE id IN (1, 3);
UPDATE things SET body = NULL WHERE id = 2;
DELETE FROM things WHERE id = 4;
UPDATE things SET id = 60 WHERE id = 6;
ALTER TABLE things ADD COLUMN added date;
UPDATE things SET added = '2026-02-01' WHERE id = 1;
SELECT pg_logical_emit_message(true, 'note', 'hello');
UPDATE "order lines" SET line = 3 WHERE line = 2;
DELETE FROM "order lines" WHERE line = 1;
INSERT INTO "order lines" VALUES ('2026-01-31', 9, 'the last change');
"""


@contextmanager
def debezium(postgres):
    settings = {
        "name": "test",
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
        "database.hostname": "127.0.0.1",
        "database.port": postgres.port,
        "database.user": "postgres",
        "database.dbname": "postgres",
        "plugin.name": "pgoutput",
        "topic.prefix": "srv",
        "provide.transaction.metadata": "true",
        "heartbeat.interval.ms": 100,
    }
    arguments = [f"{name}={value}" for name, value in settings.items()]
    flags = [*jvm.LEAN_FLAGS, "-Xmx256m"]
    command = jvm.java_command("debezium", "PrintEvents", *arguments, flags=flags)
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield process.stdout
        finally:
            process.kill()


def read_until(output, text):
    records = []
    for line in output:
        records.append(line.rstrip("\n").split("\t"))
        if text in line:
            return records
    raise AssertionError(f"Debezium ended before it gave {text}")


def send(server, space, records, **query):
    line = '{{"topic": "{}", "key": {}, "value": {}}}\n'
    body = "".join(line.format(*record) for record in records)
    path = f"/api/v1/namespaces/{space}/debezium"
    server.request("POST", path, body, query={"wait": "visible", **query}).ok()


def source_rows(postgres):
    readers = {name: read for name, (_, _, read) in COLUMNS.items()}
    readers |= {"id": int, "added": date.fromisoformat}
    text = postgres.sql("SELECT json_agg(t ORDER BY id) FROM things t")
    return [
        {name: value if value is None else readers[name](value) for name, value in row.items()}
        for row in json.loads(text, parse_float=Decimal)
    ]


def differing_columns(table, rows):
    assert table.column_names == list(rows[0])
    pairs = list(zip(by_id(table), rows, strict=True))
    return [name for name in rows[0] if any(ours[name] != theirs[name] for ours, theirs in pairs)]


def test_tables_equal_their_source(server, catalog, tmp_path):
    with Postgres(tmp_path, settings={"wal_level": "logical"}) as postgres:
        columns = ", ".join(f"{name} {kind}" for name, (kind, _, _) in COLUMNS.items())
        postgres.sql(f"""
            CREATE TABLE things (id int PRIMARY KEY, {columns});
            INSERT INTO things VALUES (1, {VALUES}), (2, {VALUES});
            CREATE TABLE "order lines" (day date, line int, note text, PRIMARY KEY (day, line));
            INSERT INTO "order lines" VALUES ('2026-01-31', 1, 'a'), ('2026-01-31', 2, 'b');
        """)
        with debezium(postgres) as output:
            records = read_until(output, '"snapshot":"last"')
            snapshot = len(records)
            postgres.sql(CHANGES)
            records += read_until(output, "the last change")
        expected = source_rows(postgres)
    assert any("__debezium_unavailable_value" in record[2] for record in records)

    for part in (records[:snapshot], records[snapshot:]):
        send(server, "typed", [record[:3] for record in part])
    assert differing_columns(server.read("typed.things"), expected) == []
    assert server.read("typed.order lines").sort_by("line").to_pylist() == [
        {"day": date(2026, 1, 31), "line": 3, "note": "b"},
        {"day": date(2026, 1, 31), "line": 9, "note": "the last change"},
    ]

    catalog.create_namespace("bare")
    for name in ("things", "order lines"):
        catalog.create_table(("bare", name), catalog.load_table(("typed", name)).schema())
    options = {"decimal-encoding": "precise", "epoch-unit": "us"}
    options |= {"epoch-unit.clock3": "ms", "epoch-unit.stamp3": "ms"}
    send(server, "bare", [(record[0], *record[3:]) for record in records], **options)
    assert differing_columns(server.read("bare.things"), expected) == []
    assert scan(server, "bare.order lines").num_rows == 2
