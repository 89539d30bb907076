"""Any JSON object lands in an inferred table, and each of its values can be read back."""

import datetime as dt
import json
import random
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import flight

from harness import maintenance
from harness.bodies import encode
from harness.duck import duckdb_session
from harness.reading import scan

KEYS = ["a", "A", "b", "c", "b.c", "", "é", "d\n", "x y", "_rescued"]
SCALARS = [
    *(0, -7, 2**53 + 1, 2**70, 1.5, -1e300, True, False),
    *("", "OK", "12", "007", "N/A", "😀", '{"a": 1}', "2026-01-31", "2026-01-31T12:00:00Z"),
]


def random_value(rng, depth):
    kind = rng.random()
    if depth and kind < 0.25:
        return random_object(rng, depth - 1)
    if depth and kind < 0.4:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return None if kind > 0.95 else rng.choice(SCALARS)


def random_object(rng, depth):
    return {key: random_value(rng, depth) for key in rng.sample(KEYS, rng.randrange(4))}


def shows_nothing(sent):
    """Nulls and empty containers show no type, so they need no column."""
    if isinstance(sent, dict | list):
        return all(map(shows_nothing, sent.values() if isinstance(sent, dict) else sent))
    return sent is None


def parsed(text):
    try:
        return json.loads(text) if isinstance(text, str) else None
    except ValueError:
        return None


def holds(stored, sent):
    """Whether `stored` gives back the plain value, in its column's type or as text."""
    if isinstance(stored, str):
        if isinstance(sent, str):
            return stored == sent or (
                sent.startswith("2026") and stored.startswith(sent.removesuffix("Z"))
            )
        stored = parsed(stored)
    if isinstance(stored, dt.date):
        if isinstance(stored, dt.datetime) and stored.tzinfo:
            stored = stored.astimezone(dt.UTC)
        return isinstance(sent, str) and stored.isoformat().startswith(
            sent.removesuffix("Z") or "?"
        )
    if isinstance(sent, str):
        return sent == "12" and stored == 12
    return isinstance(stored, bool | int | float | Decimal) and (
        stored == sent and isinstance(stored, bool) == isinstance(sent, bool)
    )


def is_in(sent, places):
    """`places` are the values at this path, in the columns and among the rescued values."""
    if shows_nothing(sent):
        return True
    if not isinstance(sent, dict | list):
        return any(holds(place, sent) for place in places)
    places = places + [parsed(place) for place in places]
    if isinstance(sent, list):
        lists = [place for place in places if isinstance(place, list) and len(place) == len(sent)]
        return all(is_in(item, [one[i] for one in lists]) for i, item in enumerate(sent))
    objects = [place for place in places if isinstance(place, dict)]
    return all(
        is_in(
            item,
            [
                v
                for one in objects
                for k, v in one.items()
                if k.strip().lower() == key.strip().lower()
            ],
        )
        for key, item in sent.items()
    )


@pytest.mark.parametrize("retype_below", ["64MiB", "0"])
def test_any_sequence_of_objects_lands_and_reads_back(server, catalog, retype_below):
    catalog.create_namespace("db", {"table-default.lakegate.schema.retype-below": retype_below})
    duck = duckdb_session(server.url)
    for seed in range(15):
        rng, name, sent = random.Random(seed), f"db.t{seed}", []
        for _ in range(12):
            rows = [{"id": len(sent) + i} | random_object(rng, 3) for i in range(rng.randint(1, 4))]
            server.post_rows(name, rows)
            sent += rows
        # PyIceberg's load publishes the rows, since DuckDB reads a table as of its query's start.
        by_pyiceberg = server.read(name)
        for table in (by_pyiceberg, duck.execute(f"FROM lake.{name}").to_arrow_table()):
            rows = sorted(table.to_pylist(), key=lambda row: row["id"])
            for original, row in zip(sent, rows, strict=True):
                places = [row, row.get("_rescued")]
                # As in an export, these are rescued values, which a retype moves to their columns.
                folded = [{"_rescued": place} for place in places]
                assert is_in(original, places + folded), (seed, original, row)


def test_odd_keys_and_half_an_emoji_land(server):
    body = (
        r'{"user": 1, "User": 2, "": 3, "n": 4, "n": 5, "say": "hi \ud83d",'
        r' "db.name": "a", "db": {"name": "b"}, "at": "2026-03-01T00:00:00.000001999Z"}'
    )
    reply = server.post("db.t", body).ok()
    assert (reply["rescued"], reply["mended-texts"], reply["cut-times"]) == (1, 1, 1)
    [row] = server.read("db.t").to_pylist()
    assert json.loads(row.pop("_rescued")) == {"User": 2, "": 3, "n": 4, "db": {"name": "b"}}
    at = dt.datetime(2026, 3, 1, 0, 0, 0, 1, dt.UTC)
    assert row == {"user": 1, "n": 5, "say": "hi \ufffd", "db.name": "a", "at": at}

    server.cli("set", "db.t", "lakegate.schema.evolution=strict")
    for member in (
        r'"say": "\ud83d"',
        '"n": 1, "n": 2',
        '"n": "x"',
        '"at": "2026-03-01T00:00:00.0000001Z"',
    ):
        assert server.post("db.t", f"{{{member}}}").status == 400, member


def test_keys_without_end_leave_room_for_columns(server):
    for batch in range(30):
        by_user = {f"u{batch}_{i}": i for i in range(90)}
        server.post_rows("db.t", [{"id": batch, "seen": by_user}])
    server.post_rows("db.t", [{"id": 30, "late": True}])
    assert server.read("db.t")["late"].to_pylist().count(True) == 1

    maintenance.run(server, "db.t", "retype", column="seen", to="map<string, long>")
    rows = {row["id"]: row for row in server.read("db.t").to_pylist()}
    for batch in range(30):
        assert dict(rows[batch]["seen"]) == {f"u{batch}_{i}": i for i in range(90)}
        assert rows[batch]["_rescued"] is None


@pytest.mark.parametrize("retype_below", ["64MiB", "0"])
def test_a_flight_stream_of_another_type_lands(server, retype_below):
    server.post_rows("db.t", [{"id": 1, "status": 200}])
    server.cli("set", "db.t", f"lakegate.schema.retype-below={retype_below}")
    rows = pa.table({"id": [2], "status": ["OK"]})
    with flight.connect(server.flight_url) as client:
        writer, _ = client.do_put(flight.FlightDescriptor.for_path("db", "t"), rows.schema)
        with writer:
            writer.write_table(rows)
    got = scan(server, "db.t").sort_by("id").drop_columns("id").to_pydict()
    rescued = {"status": [200, None], "_rescued": [None, '{"status":"OK"}']}
    assert got == (rescued if retype_below == "0" else {"status": ["200", "OK"]})


def test_widening_keeps_undo_and_an_engines_incremental_read(server, spark):
    ids = [
        server.post_rows("db.t", [{"id": n, "status": status}], wait="visible")["snapshot-id"]
        for n, status in enumerate([200, 404, "OK"])
    ]
    between = {"start-snapshot-id": ids[0], "end-snapshot-id": ids[2]}
    read = spark.read.format("iceberg").options(**between).load("db.t")
    assert sorted(row.status for row in read.collect()) == ["404", "OK"]
    server.cli("revert", "db.t", str(ids[0]))
    assert sorted(server.read("db.t")["status"].to_pylist()) == ["404", "OK"]
    server.cli("rollback", "db.t", str(ids[1]))
    assert sorted(server.read("db.t")["status"].to_pylist()) == ["200", "404"]


def test_spark_and_the_gateway_read_each_others_variants(server, spark):
    spark.sql("CREATE TABLE db.t (id long, v variant) TBLPROPERTIES ('format-version'='3')")
    wide = {f"k{i}": "x" * i for i in range(300)}
    values = [1, -(2**40), 2**70, 1.25, "é", True, [], [1, [None, "a"]], {"b": {}, "a": 1}, wide]
    server.post_rows("db.t", [{"id": n, "v": v} for n, v in enumerate(values)], wait="visible")
    spark.sql("REFRESH TABLE db.t")
    spark.sql("INSERT INTO db.t SELECT id + 100, parse_json(to_json(v)) FROM db.t")
    for _ in range(2):
        spark.sql("REFRESH TABLE db.t")
        rows = spark.sql("SELECT to_json(v) FROM db.t ORDER BY id").collect()
        assert [json.loads(row[0]) for row in rows] == 2 * values
        lines = server.cli("scan", "db.t", "--format", "ndjson").stdout.splitlines()
        assert [
            row["v"] for row in sorted(map(json.loads, lines), key=lambda row: row["id"])
        ] == 2 * values
        maintenance.run(server, "db.t", "compact")
    assert server.describe("db.t")["data-files"] == 1


def test_keys_are_never_cut_or_mended(server):
    server.cli("create", "db.t", "at timestamptz, name string", "--key", "at,name")
    for at, name in (("00.000000100Z", "a"), ("00Z", r"a\ud83d")):
        assert (
            server.post("db.t", f'{{"at": "2026-01-31T00:00:{at}", "name": "{name}"}}').status
            == 400
        )


def test_bytes_and_codes_do_not_pass_for_numbers(server):
    server.post_rows("db.t", [{"id": 1, "n": 1.5}])
    server.cli("set", "db.t", "lakegate.schema.retype-below=0")
    server.post_rows("db.t", [{"id": 2, "n": "12E3"}])
    server.post(
        "db.t", *encode(pa.table({"id": [3, 4], "n": [b"\xd7\x6d\xf8", None]}), "arrow")
    ).ok()
    rows = scan(server, "db.t").sort_by("id")
    assert rows["n"].to_pylist() == [1.5, None, None, None]
    assert rows["_rescued"].to_pylist() == [None, '{"n":"12E3"}', '{"n":{"base64":"1234"}}', None]
