"""Faults that no HTTP reply shows: a Flight call's, a mirror that hangs, and a stale load."""

import os
import re

import pyarrow as pa
import pytest
from pyarrow import flight

from harness.audit import local_path
from harness.monitoring import scrape
from harness.server import Server, table_path
from harness.waiting import wait_until

TABLE = flight.FlightDescriptor.for_path("db", "t")
ROW = pa.table({"id": [1]})


class Ids(flight.ClientMiddlewareFactory):
    def __init__(self):
        self.seen = []

    def start_call(self, info):
        seen = self.seen

        class Call(flight.ClientMiddleware):
            def received_headers(self, headers):
                seen.extend(headers.get("x-request-id", []))

        return Call()


def named(id):
    return flight.FlightCallOptions(headers=[(b"x-request-id", id.encode())], timeout=60)


def put(client, options):
    writer, _ = client.do_put(TABLE, ROW.schema, options)
    with writer:
        writer.write_table(ROW)


def test_a_failed_flight_call_is_found_in_the_log_by_its_id(server):
    server.post_rows("db.t", [{"id": 1}], wait="visible")
    ids = Ids()
    with flight.connect(server.flight_url, middleware=[ids]) as client:
        info = client.get_flight_info(TABLE, named("not fit"))
        client.do_get(info.endpoints[0].ticket, named("job-1")).read_all()
    assert re.fullmatch("[0-9a-f]{16}", ids.seen[0]) and ids.seen[-1] == "job-1"

    for metadata in server.warehouse.rglob("*.metadata.json"):
        metadata.write_text("{")
    server.restart()
    with flight.connect(server.flight_url) as client:
        with pytest.raises(flight.FlightInternalError, match=r"\[request job-2\]"):
            client.get_flight_info(TABLE, named("job-2"))
        with pytest.raises(flight.FlightInternalError, match=r"\[request job-3\]"):
            put(client, named("job-3"))
    assert re.findall(r"Flight: .*metadata.* \[request (\S+)\]", server.log()) == ["job-2", "job-3"]


def test_a_mirror_that_hangs_lags_without_being_blocked(start_server):
    server = start_server()
    server.catalog().create_namespace("db")
    server.catalog().create_table("db.t", ROW.schema)
    # The commit takes one write, and the mirror several.
    server.flags += ["--storage-write-delay", "3s"]
    server.restart()
    with server.catalog().load_table("db.t").transaction() as transaction:
        transaction.set_properties({"lakegate.mirrors": "delta"})

    def gauge(name):
        samples = scrape(server).items()
        return sum(value for series, value in samples if series.startswith(name + "{"))

    wait_until(lambda: gauge("lakegate_mirror_lag_seconds") > 0)
    assert gauge("lakegate_mirror_blocked") == 0
    server.kill()
    server.flags = server.flags[:-2]
    server.start()
    wait_until(lambda: server.describe("db.t")["mirrors"]["delta"]["status"] == "current")
    wait_until(lambda: gauge("lakegate_mirror_lag_seconds") == 0)


def alerts_of(server):
    return [alert["name"] for alert in server.call("GET", "/api/v1/overview")["alerts"]]


def test_rows_that_cannot_be_published_fail_a_scan_and_make_a_load_raise_an_alert(server):
    server.post_rows("db.t", [{"id": 1}])
    in_the_way = local_path(server.describe("db.t")["location"]) / "base"
    in_the_way.touch()

    assert server.request("GET", table_path("db.t", "/rows")).json() == {"id": 1}
    for route in ("/rows?ref=main", "/changes"):
        reply = server.request("GET", table_path("db.t", route))
        assert reply.status == 503
        assert "cannot publish" in reply.message
    changes = server.cli("changes", "db.t", "--retry-for", "0s", check=False)
    assert "cannot publish" in changes.stderr
    assert server.read("db.t").num_rows == 0
    wait_until(lambda: "LakegateStaleLoads" in alerts_of(server))
    [alert] = server.call("GET", table_path("db.t", "/activity"))["alerts"]
    assert str(in_the_way) in alert["cause"]
    assert scrape(server)['lakegate_table_stale_loads{table="db.t"}'] == 1

    in_the_way.unlink()
    assert server.request("GET", table_path("db.t", "/rows?ref=main")).json() == {"id": 1}


@pytest.mark.slow
def test_a_full_disk_is_not_ready_and_gives_no_partial_scan(tmp_path):
    server = Server(tmp_path)
    server.data.mkdir()
    on_small_disk = f'mount -t tmpfs -o size=16m tmpfs {server.data} && exec "$0" "$@"'
    server.program[:0] = ["unshare", "--map-root-user", "--mount", "sh", "-c", on_small_disk]
    with server:
        assert server.request("GET", "/readyz").status == 200
        while server.post("db.t", f'{{"x": "{os.urandom(50_000).hex()}"}}').status == 200:
            pass

        assert server.request("GET", table_path("db.t", "/rows?ref=main")).status == 503
        ready = server.request("GET", "/readyz")
        assert ready.status == 503
        assert "is full" in ready.message
