"""Starting, stopping and what the server refuses to do without credentials."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time

import pyarrow as pa
import pyarrow.parquet
import pytest

from harness.server import run_binary, table_path
from harness.waiting import wait_until

SCHEMA = {"type": "struct", "fields": [{"id": 1, "name": "id", "type": "long", "required": False}]}


def test_the_printed_examples_work_as_printed(server):
    (curl,) = re.findall(r"^curl .*", server.log(), re.MULTILINE)
    (snippet,) = re.findall(r"^from pyiceberg.*?\n\n", server.log(), re.MULTILINE | re.DOTALL)
    subprocess.run(curl, shell=True, check=True, capture_output=True)
    printed = subprocess.check_output([sys.executable, "-c", snippet], text=True)
    assert printed == "[{'id': 1, 'message': 'hello'}]\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_finishes_the_request_under_way_and_publishes(server, number):
    server.post_rows("db.t", [{"id": 1}])
    address = ("127.0.0.1", server.port)
    with (
        socket.create_connection(address, 30) as idle,
        socket.create_connection(address, 30) as busy,
    ):
        busy.sendall(
            f"POST {table_path('db.t', '/rows')} HTTP/1.1\r\nHost: localhost\r\n"
            "Content-Length: 9\r\nExpect: 100-continue\r\n\r\n".encode()
        )
        assert busy.recv(100).startswith(b"HTTP/1.1 100")
        os.kill(server.pid, number)
        assert idle.recv(100) == b""
        time.sleep(0.2)
        busy.sendall(b'{"id": 2}')
        assert busy.recv(1000).startswith(b"HTTP/1.1 200")
    assert server.stop() == 0

    published = [pyarrow.parquet.read_table(path) for path in server.warehouse.rglob("*.parquet")]
    assert sorted(pa.concat_tables(published)["id"].to_pylist()) == [1, 2]
    server.start()
    assert server.describe("db.t")["staged"]["rows"] == 0
    assert len(server.read("db.t")) == 2


def test_a_second_server_on_the_same_data_is_refused(server, tmp_path):
    (tmp_path / "alias").symlink_to(server.data)
    for data in (server.data, tmp_path / "alias"):
        second = run_binary("serve", "--data", data, "--listen", "127.0.0.1:0")
        assert second.returncode == 1
        assert re.search("another|already|in use", second.stderr), second.stderr
    server.post_rows("db.t", [{"id": 1}], wait="visible")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--listen", "0.0.0.0:0"], "only on loopback"),
        (["--memory-limit", "lots"], "--memory-limit: 'lots' is not a size"),
        (["--maintenance", "maybe"], "on or off"),
        (["--config", "missing.toml"], "missing.toml"),
        (["--memory"], "--memory"),
    ],
)
def test_a_bad_setting_stops_the_server_before_it_makes_anything(tmp_path, flags, cause):
    refused = run_binary("serve", "--listen", "127.0.0.1:0", *flags, cwd=tmp_path)
    assert refused.returncode != 0
    assert cause in refused.stderr
    assert not list(tmp_path.iterdir())


def test_settings_come_from_flags_then_variables_then_the_file(start_server, tmp_path):
    config = tmp_path / "lakegate.toml"
    config.write_text(f"warehouse = '{tmp_path}/file'\nmemory-limit = '256MiB'\n")
    variable = {"LAKEGATE_WAREHOUSE": f"{tmp_path}/variable"}
    for winner, flags, env in [
        ("file", [], {}),
        ("variable", [], variable),
        ("flag", ["--warehouse", f"{tmp_path}/flag"], variable),
    ]:
        server = start_server("--config", str(config), *flags, env=env)
        server.post_rows("db.t", [{"id": 1}])
        assert f"{tmp_path}/{winner}/" in server.describe("db.t")["location"]


@pytest.mark.parametrize("header", [{"Host": "example.test"}, {"Origin": "http://example.test"}])
def test_a_request_that_a_web_page_could_send_is_refused(server, catalog, header):
    assert server.post("db.t", '{"id": 1}', "text/plain", header).status == 403
    assert server.request("GET", "/v1/namespaces", headers=header).status == 403
    assert catalog.list_namespaces() == []


def create(server, name, **members):
    body = json.dumps({"name": name, "schema": SCHEMA, **members})
    return server.request("POST", "/v1/namespaces/db/tables", body)


def test_nothing_is_written_outside_the_allowed_locations(start_server, tmp_path):
    allowed, outside = tmp_path / "allowed", tmp_path / "allowed-not"
    outside.mkdir()
    allowed.mkdir()
    (allowed / "link").symlink_to(outside)
    server = start_server("--allow-location", str(allowed))
    server.catalog().create_namespace("db")

    spellings = [f"{outside}/t", f"file://{outside}/t", f"{allowed}/../allowed-not/t"]
    for location in [*spellings, f"{allowed}/link/t", str(server.data)]:
        refused = create(server, "t", location=location)
        assert refused.status in (400, 403), location
    assert "--allow-location" in create(server, "t", location=spellings[0]).message

    create(server, "t", location=f"{allowed}/t").ok()
    for key in ("write.data.path", "write.metadata.path"):
        assert server.cli("set", "db.t", f"{key}={outside}", check=False).returncode == 1, key
    for name in ("db.t", "db.`../../../../allowed-not/t`", "`..`.`..`"):
        assert server.post(name, '{"id": 1}', query={"wait": "visible"}).status in (200, 400)
    assert len(list(allowed.glob("t/**/*.parquet"))) == 1
    assert {
        path.parent.parent.is_relative_to(server.warehouse)
        for path in server.data.parent.rglob("*.parquet")
    } <= {True}
    assert not list(outside.iterdir())


def test_nothing_is_read_or_deleted_outside_the_allowed_locations(server, catalog, tmp_path):
    server.post_rows("db.t", [{"id": 1}])
    table = catalog.load_table("db.t")
    secret = tmp_path / "secret.metadata.json"
    secret.write_text(table.metadata.model_dump_json())
    body = f'{{"name": "copy", "metadata-location": "file://{secret}"}}'
    assert server.request("POST", "/v1/namespaces/db/register", body).status == 403

    foreign = tmp_path / "foreign.parquet"
    pyarrow.parquet.write_table(pa.table({"id": [2]}), foreign)
    table.add_files([f"file://{foreign}"])
    server.cli("set", "db.t", "lakegate.files.delete-after=0s")
    server.cli("drop", "db.t", "--purge", "--now")
    wait_until(lambda: not list(server.warehouse.rglob("*.parquet")))
    assert server.stop() == 0
    assert foreign.exists()


def test_version_and_help():
    assert re.fullmatch(r"lakegate \d+\.\d+\.\d+\n", run_binary("--version").stdout)
    assert "--partition-by" in run_binary("create", "--help").stdout
    for arguments in ([], ["nonsense"], ["describe"]):
        assert run_binary(*arguments).returncode == 2
    assert run_binary("scna", "a.b").stderr == "lakegate: 'scna' is not a command; see --help\n"
    assert "LAKEGATE_ULR" in run_binary("tables", env={"LAKEGATE_ULR": "x"}).stderr


def test_the_variables_that_kubernetes_sets_for_services_are_passed_over(start_server):
    links = {}
    for service in ("LAKEGATE", "LAKEGATE_FLIGHT", "LAKEGATE_STATE_0"):
        links |= {
            f"{service}_SERVICE_HOST": "127.0.0.1",
            f"{service}_SERVICE_PORT": "1",
            f"{service}_SERVICE_PORT_HTTP_ALT": "1",
            f"{service}_PORT": "tcp://127.0.0.1:1",
            f"{service}_PORT_1_TCP": "tcp://127.0.0.1:1",
            f"{service}_PORT_1_TCP_PROTO": "tcp",
            f"{service}_PORT_1_TCP_PORT": "1",
            f"{service}_PORT_2_UDP_ADDR": "127.0.0.1",
        }
    server = start_server(env=links)
    assert run_binary("tables", "--url", server.url, env=links).returncode == 0
    for mistake in ("LAKEGATE_PORT", "LAKEGATE_FLIGHT_PORT", "LAKEGATE_MEMORY_LIMT"):
        done = run_binary("tables", "--url", server.url, env=links | {mistake: "1"})
        assert f"unknown variable {mistake};" in done.stderr
