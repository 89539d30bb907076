"""Every type and transform, as PyIceberg and fastavro read them back."""

import math
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet
import pytest
from pyiceberg.conversions import from_bytes, to_bytes
from pyiceberg.expressions import EqualTo, GreaterThanOrEqual, IsNaN, IsNull, LessThanOrEqual
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import parse_transform

from harness.audit import local_path, read_avro
from harness.bodies import FORMATS, encode
from harness.server import Server

EPOCH = datetime(1970, 1, 1)
TIMES = [
    EPOCH - timedelta(microseconds=1),
    datetime(1901, 3, 4, 5, 6),
    datetime(2026, 1, 31, 23, 59, 59, 123999),
]
# By column: the Iceberg type, the Arrow type and three values.
PRIMITIVES = {
    "flag": ("boolean", pa.bool_(), [True, False, True]),
    "small": ("int", pa.int32(), [-2_000_000_001, -1, 2**31 - 1]),
    "big": ("long", pa.int64(), [-(2**62) - 1, 34, 2**63 - 1]),
    "single": ("float", pa.float32(), [-1.5, 0.25, 2.0**100]),
    "real": ("double", pa.float64(), [-1e300, 5e-324, 0.1]),
    "price": (
        "decimal(9, 2)",
        pa.decimal128(9, 2),
        [Decimal(n) for n in ("-0.01", "1.28", "9999999.99")],
    ),
    "huge": (
        "decimal(38, 0)",
        pa.decimal128(38, 0),
        [Decimal(n) for n in (-(10**37), 10**18 - 1, 10**38 - 1)],
    ),
    "day": ("date", pa.date32(), [moment.date() for moment in TIMES]),
    "clock": ("time", pa.time64("us"), [moment.time() for moment in TIMES]),
    "local": ("timestamp", pa.timestamp("us"), TIMES),
    "instant": ("timestamptz", pa.timestamp("us", "UTC"), [t.replace(tzinfo=UTC) for t in TIMES]),
    "text": ("string", pa.string(), ["a", "é冰😀" * 20, "iceberg"]),
    "uid": ("uuid", pa.uuid(), [uuid.UUID(int=n) for n in (1, 2**100, 2**128 - 1)]),
    "code": ("fixed[3]", pa.binary(3), [b"\0\0\0", b"abc", b"\xff\xfe\xfd"]),
    "blob": ("binary", pa.binary(), [b"\0", b"\x01\x02\x03", b"\xff" * 40]),
}
TRANSFORMS = {
    "identity": list(PRIMITIVES),
    "bucket[7]": [name for name in PRIMITIVES if name not in ("flag", "single", "real")],
    "truncate[2]": ["small", "big", "price", "huge", "text", "blob"],
    "year": ["day", "local", "instant"],
    "month": ["day", "local", "instant"],
    "day": ["day", "local", "instant"],
    "hour": ["local", "instant"],
    "void": ["text"],
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """In a zone far from UTC, which must make no difference."""
    with Server(tmp_path_factory.mktemp("server"), env={"TZ": "NPT-5:45"}) as running:
        running.catalog().create_namespace("db")
        yield running


@pytest.fixture
def name():
    return f"db.t{uuid.uuid4().hex}"


def schema_of(columns):
    fields = [
        {"id": n + 1, "name": column, "type": PRIMITIVES[column][0], "required": False}
        for n, column in enumerate(columns)
    ]
    return Schema.model_validate({"type": "struct", "fields": fields})


def rows_of(columns):
    """Three rows of values and one of nulls."""
    arrays = {}
    for column in columns:
        _, arrow_type, values = PRIMITIVES[column]
        plain = [value.bytes if isinstance(value, uuid.UUID) else value for value in values]
        arrays[column] = pa.array([*plain, None], arrow_type)
    return pa.table(arrays)


def stored(value):
    """As Iceberg's transforms and bounds see a value."""
    microsecond = timedelta(microseconds=1)
    if isinstance(value, datetime):
        return (value.replace(tzinfo=None) - EPOCH) // microsecond
    if isinstance(value, date):
        return (value - EPOCH.date()).days
    if isinstance(value, time):
        return (datetime.combine(EPOCH, value) - EPOCH) // microsecond
    return value.bytes if isinstance(value, uuid.UUID) else value


def same_rows(left, right):
    return sorted(map(repr, left.to_pylist())) == sorted(map(repr, right.to_pylist()))


def data_files(table):
    return [task.file for task in table.scan().plan_files()]


@pytest.mark.parametrize("form", FORMATS)
def test_primitives_come_back_exactly_with_true_bounds(server, catalog, name, form):
    left_out = (
        {"uid", "code", "blob"} if form == "csv" else set()
    )  # PyArrow writes no bytes as CSV.
    columns = [column for column in PRIMITIVES if column not in left_out]
    table = catalog.create_table(name, schema_of(columns))
    fields = table.schema().fields
    # Numbered, since a CSV line of nothing but separators counts as blank.
    rows = rows_of(columns).append_column("n", pa.array(range(4)))
    server.post(name, *encode(rows, form)).ok()

    assert table.refresh().scan().to_arrow().to_pylist() == rows.to_pylist()
    (file,) = data_files(table)
    for field in fields:
        values = sorted(map(stored, PRIMITIVES[field.name][2]))
        assert (file.value_counts[field.field_id], file.null_value_counts[field.field_id]) == (4, 1)
        lower, upper = file.lower_bounds[field.field_id], file.upper_bounds.get(field.field_id)
        assert lower == to_bytes(field.field_type, values[0]), field
        if field.name == "text":
            assert values[-1] < from_bytes(field.field_type, upper) < values[-1][:15] + "😀"
        elif field.name == "blob":  # No prefix of its largest value can be rounded up.
            assert upper is None or upper >= values[-1]
        else:
            assert upper == to_bytes(field.field_type, values[-1]), field


@pytest.mark.parametrize("form", ["ndjson", "arrow", "parquet"])
def test_nested_values_keep_null_apart_from_empty(server, catalog, name, form):
    point = pa.struct([("x", pa.int64()), ("tags", pa.list_(pa.string()))])
    schema = pa.schema(
        [
            ("point", point),
            ("grid", pa.list_(pa.list_(pa.int32()))),
            ("places", pa.map_(pa.string(), point)),
        ]
    )
    rows = [
        {"point": {"x": 1, "tags": ["a", None]}, "grid": [[1], [], None], "places": {"k": None}},
        {"point": {"x": None, "tags": []}, "grid": [], "places": {"k": {"x": 2, "tags": None}}},
        {"point": None, "grid": None, "places": {}},
        {"point": {"x": None, "tags": None}, "grid": [[None]], "places": None},
    ]
    catalog.create_table(name, schema)
    expected = pa.Table.from_pylist(rows, schema)
    if form == "ndjson":
        server.post_rows(name, rows)
    else:
        server.post(name, *encode(expected, form)).ok()
    (file,) = data_files(catalog.load_table(name))
    assert (
        pyarrow.parquet.read_table(local_path(file.file_path)).to_pylist() == expected.to_pylist()
    )
    # PyIceberg turns a null map of structs into an empty one as it reads.
    assert server.read(name).to_pylist()[:3] == expected.to_pylist()[:3]


def test_nan_is_counted_and_kept_out_of_bounds(server, catalog, name):
    values = [math.nan, -0.0, 0.0, math.inf, None, math.nan]
    server.post(name, *encode(pa.table({"x": values}), "arrow")).ok()

    table = catalog.load_table(name)
    assert list(map(repr, table.scan().to_arrow()["x"].to_pylist())) == list(map(repr, values))
    (file,) = data_files(table)
    assert (file.nan_value_counts[1], file.null_value_counts[1]) == (2, 1)
    double = table.schema().find_type("x")
    assert file.lower_bounds[1] == to_bytes(double, -0.0)
    assert file.upper_bounds[1] == to_bytes(double, math.inf)
    assert len(table.scan(IsNaN("x")).to_arrow()) == 2


@pytest.mark.parametrize("text", TRANSFORMS)
def test_partitions_agree_with_pyicebergs_transforms_and_prune(server, catalog, name, text):
    columns, transform = TRANSFORMS[text], parse_transform(text)
    spec = PartitionSpec(
        *(PartitionField(n + 1, 1000 + n, transform, f"{c}_part") for n, c in enumerate(columns))
    )
    table = catalog.create_table(name, schema_of(columns), partition_spec=spec)
    server.post(name, *encode(rows_of(columns), "arrow")).ok()
    assert same_rows(table.refresh().scan().to_arrow(), rows_of(columns))

    functions = [transform.transform(field.field_type) for field in table.schema().fields]
    expected = {
        tuple(
            function(stored(value)) for function, value in zip(functions, row.values(), strict=True)
        )
        for row in rows_of(columns).to_pylist()
    }
    (manifest,) = read_avro(table.current_snapshot().manifest_list)
    entries = read_avro(manifest["manifest_path"])
    partitions = [entry["data_file"]["partition"].values() for entry in entries]
    assert {tuple(map(stored, partition)) for partition in partitions} == expected
    assert len(partitions) == len(expected)

    # PyArrow cannot compare UUIDs, and PyIceberg reads a manifest's doubles as floats.
    for column in set(columns) - {"uid", "real"}:
        values = PRIMITIVES[column][2]
        for value in (values[1], None):
            scan = table.scan(IsNull(column) if value is None else EqualTo(column, stored(value)))
            assert len(list(scan.plan_files())) == 1, (column, value)
            assert scan.to_arrow()[column].to_pylist() == [value]


def test_manifests_hold_what_the_specification_requires(server, catalog, name):
    server.cli("create", name, "id long, level string", "--partition-by", "level")
    server.post_rows(name, [{"id": 1, "level": "b"}, {"id": 2, "level": "a"}, {"id": 3}])
    snapshot = catalog.load_table(name).current_snapshot()

    (manifest,) = read_avro(snapshot.manifest_list)
    path = local_path(manifest["manifest_path"])
    assert manifest["manifest_length"] == path.stat().st_size
    assert manifest["added_snapshot_id"] == snapshot.snapshot_id
    assert (manifest["added_files_count"], manifest["added_rows_count"]) == (3, 3)
    (summary,) = manifest["partitions"]
    assert (summary["contains_null"], summary["lower_bound"], summary["upper_bound"]) == (
        True,
        b"a",
        b"b",
    )

    with path.open("rb") as file:
        reader = fastavro.reader(file)
        assert {"schema", "partition-spec", "partition-spec-id"} <= set(reader.metadata)
        assert (reader.metadata["format-version"], reader.metadata["content"]) == ("2", "data")
        field_ids = {field["name"]: field["field-id"] for field in reader.writer_schema["fields"]}
        assert (field_ids["status"], field_ids["data_file"]) == (0, 2)
        for entry in reader:
            data = entry["data_file"]
            assert data["file_size_in_bytes"] == local_path(data["file_path"]).stat().st_size


@pytest.mark.parametrize("form", FORMATS)
def test_times_beside_the_epoch_and_within_a_millisecond_are_found(server, catalog, name, form):
    columns = ["y", "m", "d", "h"]
    partitioning = "year(y), month(m), day(d), hour(h)"
    server.cli(
        "create", name, *(f"{c} timestamptz" for c in columns), "--partition-by", partitioning
    )
    before, _, late = PRIMITIVES["instant"][2]
    server.post(name, *encode(pa.table({c: [before, late] for c in columns}), form)).ok()

    table = catalog.load_table(name)
    for column in columns:
        early = table.scan(LessThanOrEqual(column, stored(before)))
        assert early.to_arrow()[column].to_pylist() == [before]
        (task,) = early.plan_files()
        assert [task.file.partition[n] for n in range(4)] == [-1] * 4
        found = table.scan(GreaterThanOrEqual(column, stored(late))).to_arrow()
        assert found[column].to_pylist() == [late]


def test_awkward_partition_values_come_back_and_stay_within_the_table(server, catalog, name):
    values = [
        "café",
        "冰山",
        "😀",
        "a/b",
        "/edge/",
        "50%",
        "%2F",
        "a+b",
        "a b",
        "..",
        "",
        "null",
        None,
    ]
    server.cli("create", name, "id long, place string", "--partition-by", "place")
    server.post_rows(name, [{"id": n, "place": value} for n, value in enumerate(values)])

    table = catalog.load_table(name)
    for n, value in enumerate(values):
        scan = table.scan(IsNull("place") if value is None else EqualTo("place", value))
        assert scan.to_arrow().to_pylist() == [{"id": n, "place": value}]
        (task,) = scan.plan_files()
        assert task.file.partition[0] == value
        assert (
            local_path(task.file.file_path).resolve().is_relative_to(local_path(table.location()))
        )
