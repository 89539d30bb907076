"""Each guide's commands run as printed, and give the outcome that it promises."""

import json
import re
import ssl
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog

from harness import overlay
from harness.duck import duckdb_connection, install_extensions
from harness.manual import Guide
from harness.postgres import Postgres, run_sql
from harness.security import make_certificate
from harness.server import ROOT
from harness.waiting import wait_until


@pytest.fixture
def guide(request, tmp_path):
    """The guide that the test is named after, all of whose blocks it must run."""
    reader = Guide(request.node.originalname.removeprefix("test_").replace("_", "-"), tmp_path)
    failures = request.session.testsfailed
    yield reader
    reader.stop()
    assert request.session.testsfailed > failures or not reader.unread


def load(guide, table):
    return RestCatalog("lake", uri=guide.url).load_table(table)


def column(guide, table, name, **scan):
    """As PyIceberg reads it, sorted."""
    return sorted(load(guide, table).scan(**scan).to_arrow()[name].to_pylist())


def cells(output):
    return [line.split() for line in output.splitlines()]


def test_every_guide_is_tested_and_linked():
    for page in ROOT.glob("docs/guides/*.md"):
        assert f"test_{page.stem.replace('-', '_')}" in globals()
        assert f"(docs/guides/{page.name})" in (ROOT / "README.md").read_text()


def test_ship_logs(guide):
    guide.serve()
    guide.follow("Prepare a namespace")
    guide.follow("Send lines")
    assert cells(guide.follow("Ask questions"))[1:3] == [["cart", "1"], ["search", "1"]]
    found = guide.follow("Search the text")
    assert "upstream timeout" in found
    assert "paid" not in found
    table = load(guide, "logs.app")
    assert [str(field.transform) for field in table.spec().fields] == ["day"]
    assert table.properties["lakegate.partitions.max-age"] == "30d"
    assert column(guide, "logs.app", "status") == ["200", "504", '{"code":500}']

    guide.follow("Use OpenTelemetry")
    guide.env["PYTHONPATH"] = str(overlay.packages("opentelemetry"))
    guide.run(f"'{sys.executable}' '{ROOT}/test/e2e/logs/otel_sender.py' http 1")
    assert column(guide, "otel.logs", "body") == ["line 0"]


def test_replicate_a_database(guide, tmp_path):
    with Postgres(tmp_path / "postgres", {"wal_level": "logical", "fsync": "off"}) as postgres:
        postgres.sql("CREATE ROLE shop_owner; CREATE DATABASE shop")
        shop = postgres.url.removesuffix("postgres") + "shop"
        run_sql(
            shop,
            """CREATE TABLE orders (id int PRIMARY KEY, total int);
            ALTER TABLE orders OWNER TO shop_owner;
            INSERT INTO orders VALUES (1, 10), (2, 20), (3, 30)""",
        )
        guide.places["db.example.com:5432"] = f"127.0.0.1:{postgres.port}"
        guide.serve()
        guide.follow("Prepare the database", sql=lambda code: run_sql(shop, code))
        assert "change-me" not in guide.follow("Add the source")
        show = "lakegate sources show shop --json"
        wait_until(lambda: json.loads(guide.run(show))["state"] == "running")
        run_sql(
            shop,
            """UPDATE orders SET total = 11 WHERE id = 1;
            DELETE FROM orders WHERE id = 2;
            INSERT INTO orders VALUES (4, 40)""",
        )
        assert ["3", "81"] in cells(guide.follow("Check the copy"))
        guide.follow("Stop replicating")
        assert postgres.sql("SELECT count(*) FROM pg_replication_slots") == "0"
        assert column(guide, "shop.orders", "total") == [11, 30, 40]


@pytest.mark.parametrize("is_whole", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_connect_an_engine(guide, tmp_path, is_whole):
    guide.serve()
    guide.follow("Make a table")
    assert sorted(re.findall("Oslo|Lima", guide.follow("PyIceberg"))) == ["Lima", "Oslo"]
    rows = guide.follow("DuckDB", sql=lambda code: duckdb_connection().execute(code).fetchall())
    assert rows == str([("Oslo", 3), ("Lima", 5), ("Pune", 8)])
    assert guide.follow("A BI tool") == "[(3, 16)]\n"

    trips = {"Oslo": 3, "Lima": 5, "Pune": 8}

    def assert_adds(section, **trip):
        """The engine prints every row, and the server has the one that it added."""
        trips.update(trip)
        printed = guide.follow(section)
        assert re.findall(r"\b[A-Z][a-z]{3}\b", printed) == list(trips)
        assert re.findall(r"\d+", printed) == [str(km) for km in trips.values()]
        assert column(guide, "demo.trips", "km") == list(trips.values())

    guide.env["PYTHONPATH"] = str(overlay.packages("data-frames"))
    assert_adds("Polars", Kobe=13)
    assert_adds("pandas", Graz=21)
    if not is_whole:
        guide.unread.clear()
        return

    packages = overlay.packages("other-engines")
    install_extensions(tmp_path)
    guide.places["/var/lib/lakegate"] = f"{tmp_path}/lakegate-data"
    guide.env |= {
        "PYTHONPATH": str(packages),
        "PATH": f"{packages}/bin:{guide.env['PATH']}",
        "HOME": str(tmp_path),
        "DLT_DATA_DIR": f"{tmp_path}/dlt",
        # These turn off the telemetry of Daft and dbt, and of dlt.
        "DO_NOT_TRACK": "1",
        "RUNTIME__DLTHUB_TELEMETRY": "false",
    }
    assert_adds("Daft", Cork=34)
    assert_adds("ClickHouse", Bern=55)
    guide.follow("dlt")
    assert column(guide, "raw.cities", "country") == ["NO"]
    guide.follow("dbt", yaml=(tmp_path / "profiles.yml").write_text)
    assert column(guide, "marts.cities", "km") == list(trips.values())
    load(guide, "demo.trips").append(pa.table({"city": ["Oslo"], "km": [100]}))
    model = "{{ config(materialized='table') }} SELECT max(km) AS km FROM {{ ref('cities') }}"
    (tmp_path / "models" / "longest.sql").write_text(model)
    guide.run("dbt run")
    assert column(guide, "marts.longest", "km") == [103]
    assert column(guide, "marts.cities", "km") == [5, 8, 13, 21, 34, 55, 103]


def test_move_from_another_catalog(guide, tmp_path):
    lake = tmp_path / "lake"
    lake.mkdir()
    uri = f"sqlite:///{tmp_path}/old.db"
    old = SqlCatalog("old", uri=uri, warehouse=lake.as_uri())
    old.create_namespace("sales")
    customers = old.create_table("sales.customers", pa.schema({"id": pa.int64()}))
    customers.append(pa.table({"id": [1]}))
    customers.manage_snapshots().create_tag(customers.current_snapshot().snapshot_id, "v1").commit()
    customers.append(pa.table({"id": [2]}))
    write_deltalake(lake / "orders", pa.table({"id": [1]}))
    guide.places["/srv/lake"] = str(lake)
    guide.env["PYICEBERG_CATALOG__OLD__URI"] = uri

    files = set(lake.rglob("*"))
    guide.follow("Let the server reach the files")
    guide.follow("Move Iceberg tables")
    assert set(lake.rglob("*")) == files
    assert load(guide, "sales.customers").properties["lakegate.maintenance"] == "off"
    guide.follow("Turn maintenance on")
    assert column(guide, "sales.customers", "id") == [1, 2]
    tagged = load(guide, "sales.customers").refs()["v1"].snapshot_id
    assert column(guide, "sales.customers", "id", snapshot_id=tagged) == [1]

    guide.follow("Follow a Delta, Hudi or Paimon table")
    write_deltalake(lake / "orders", pa.table({"id": [2]}), mode="append")
    wait_until(lambda: column(guide, "sales.orders", "id") == [1, 2])
    write_deltalake(lake / "orders", pa.table({"id": [3]}), mode="append")
    guide.follow("Take it over")
    assert column(guide, "sales.orders", "id") == [1, 2, 3, 4]


def test_undo_a_mistake(guide):
    guide.serve()
    guide.follow("Delete too much")
    assert column(guide, "shop.orders", "id") == [1, 4]
    for section in (
        "Revert one commit",
        "Roll back everything since a point",
        "Bring back a dropped table",
    ):
        guide.follow(section)
        assert column(guide, "shop.orders", "id") == [1, 2, 3, 4], section
    assert "before-backfill" in load(guide, "shop.orders").refs()


def test_erase_a_person(guide, tmp_path):
    def files_with_ann():
        def content(path):
            is_parquet = path.suffix == ".parquet"
            return (
                str(pq.read_table(path).to_pylist()).encode() if is_parquet else path.read_bytes()
            )

        files = (tmp_path / "lakegate-data" / "warehouse").rglob("*")
        return [path for path in files if path.is_file() and b"ann@example" in content(path)]

    guide.serve()
    guide.follow("Make an example")
    guide.follow("See what would go")
    assert "ann@example.com" in column(guide, "crm.people", "email")
    assert files_with_ann()
    guide.follow("Erase the rows")
    assert not files_with_ann()
    assert re.findall(r"(\w+)@example.com", guide.follow("Check the result")) == ["bob"] * 3


def test_run_in_production(guide, tmp_path):
    cert, _ = make_certificate(tmp_path)
    (tmp_path / "backups").mkdir()
    # The file must be what sets the addresses.
    guide.env = {name: value for name, value in guide.env.items() if "LAKEGATE_" not in name}
    guide.places |= {
        "0.0.0.0:8181": guide.address,
        "0.0.0.0:8815": guide.flight_address,
        "lake.example.com:8181": guide.address,
        "/var/lib/lakegate": f"{tmp_path}/data",
        "/backups": f"{tmp_path}/backups",
        "/tmp/drill": f"{tmp_path}/drill",
    }

    def status(table, token):
        url = f"https://{guide.address}/api/v1/tables/{table}/rows"
        request = Request(url, b'{"id": 2}', {"Authorization": f"Bearer {token}"} if token else {})
        try:
            return urlopen(request, context=ssl.create_default_context(cafile=cert)).status
        except HTTPError as error:
            return error.code

    guide.follow("Configure the server", toml=(tmp_path / "lakegate.toml").write_text)
    guide.env |= {"LAKEGATE_CA_FILE": str(cert), "CURL_CA_BUNDLE": str(cert)}
    guide.follow("Give each program a token")
    assert status("sales.orders", None) == 401
    assert status("hr.people", guide.env["etl"]) == 403
    assert "# TYPE lakegate_" in guide.follow("Watch it")
    assert status("sales.orders", guide.env["prometheus"]) == 403
    guide.follow("Back it up")

    guide.stop()
    (drill,) = (tmp_path / "drill").iterdir()
    guide.serve(
        f"lakegate serve --data {drill} --listen {guide.address} --flight-listen off"
        " --admin-token-file admin-token --tls-cert cert.pem --tls-key key.pem"
    )
    assert cells(guide.run("lakegate sql 'SELECT id FROM sales.orders'"))[1] == ["1"]
