"""A statement reaches only its caller's tables, and takes only its share of the server."""

import os
import socket
import time
from contextlib import ExitStack

from bench.measuring import cpu_seconds, peak_resident_bytes
from harness.remote_storage import write_config
from harness.s3 import minio_server
from harness.security import admin_flags, granted
from harness.sql import ask, query
from harness.storage_proxy import StorageProxy
from harness.waiting import wait_until

ENDLESS = "SELECT sum(hash(range) % 7) FROM range(1e15::bigint)"


def test_a_reader_of_one_table_reaches_nothing_else(start_server, tmp_path):
    token, flags = admin_flags(tmp_path)
    admin = start_server(*flags)
    admin.token = token
    for name in ("db.mine", "db.theirs", "hidden.t"):
        admin.post_rows(name, [{name.split(".")[1]: "secret"}], wait="visible")
    reader = granted(admin, "read", "db.mine")
    [parquet] = admin.warehouse.glob("db/theirs*/**/*.parquet")
    file, made = tmp_path / "admin-token", tmp_path / "made"
    assert query(reader, "FROM db.mine") == [("secret",)]

    for sql in [
        "FROM db.theirs",
        "FROM db.THEIRS",
        "FROM hidden.t",
        "DESCRIBE db.theirs",
        "SUMMARIZE db.theirs",
        "FROM db.theirs AT (VERSION => 'main')",
        "FROM query_table('db.theirs')",
        "FROM query('FROM db.theirs')",
        "SELECT (SELECT count(*) FROM lakegate.db.theirs)",
        f"FROM '{parquet}'",
        f"FROM read_parquet('{parquet}')",
        f"FROM parquet_metadata('{parquet}')",
        *(
            f"FROM {name}('{file}')"
            for name in (
                "read_text",
                "read_blob",
                "read_csv",
                "sniff_csv",
                "read_json",
                "glob",
                "system.main.read_text",
            )
        ),
        f"FROM read_text('{admin.data}/spool/sql/*')",
        f"FROM read_csv('{admin.url}/healthz')",
        f"COPY db.mine TO '{made}'",
        f"EXPORT DATABASE '{made}'",
        f"ATTACH '{made}'",
        f"EXPLAIN ANALYZE COPY db.mine TO '{made}'",
        "INSTALL httpfs",
        "LOAD parquet",
        "SET threads = 9",
        "RESET lock_configuration",
        "PRAGMA database_list",
        "CALL enable_logging()",
        "FROM enable_logging()",
        "FROM checkpoint()",
        "FROM duckdb_settings()",
        "FROM pg_settings",
        "SELECT current_setting('temp_directory')",
        "SELECT getenv('HOME')",
        "FROM duckdb_secrets()",
        "FROM duckdb_extensions()",
        "FROM duckdb_logs",
        "FROM duckdb_temporary_files()",
        "CREATE SECRET (TYPE http)",
        "CREATE TEMP TABLE t (n int)",
        "CREATE MACRO m() AS 1",
        "DELETE FROM db.mine",
        "SELECT 1; DROP TABLE db.mine",
        "FROM json_execute_serialized_sql(json_serialize_sql('FROM db.theirs'))",
        "SELECT json_serialize_plan('FROM db.theirs')",
        "FROM arrow_scan(NULL, NULL, NULL)",
    ]:
        reply = ask(reader, sql)
        assert reply.status in (400, 403), sql
        assert token not in reply.message, sql
    assert not made.exists()

    assert ask(reader, "FROM db.theirs").message.replace("theirs", "") == ask(
        reader, "FROM db.absent"
    ).message.replace("absent", "")
    assert query(reader, "SHOW TABLES") == [("db", "mine")]
    assert query(
        reader,
        "SELECT column_name FROM information_schema.columns WHERE table_catalog = 'lakegate'",
    ) == [("mine",)]
    assert query(
        reader, "SELECT schema_name FROM duckdb_schemas() WHERE database_name = 'lakegate'"
    ) == [("db",)]


def test_time_result_memory_and_spill_are_bounded(start_server, tmp_path):
    limits = {"sql": {"time-limit": "1s", "result-limit": "10KiB"}}
    hasty = start_server("--config", write_config(tmp_path / "a.toml", limits))
    assert "time-limit" in ask(hasty, ENDLESS).message
    assert "2000 bytes" in ask(hasty, "SELECT levenshtein(repeat('a', 2000000), 'b')").message
    assert "result-limit" in ask(hasty, "FROM range(100000)").message

    limits = {"sql": {"spill-limit": "300MiB"}}
    server = start_server(
        "--memory-limit", "512MiB", "--config", write_config(tmp_path / "b.toml", limits)
    )
    distinct = "SELECT count(*) FROM (SELECT DISTINCT range, -range FROM range(6000000))"
    assert query(server, distinct) == [(6_000_000,)]
    for sql in [
        "SELECT length(repeat('x', 2000000000))",
        "SELECT len(range(400000000))",
        "SELECT length(rpad('x', 2000000000, 'y'))",
        # Hashes do not compress, so these need over 600 MB of spill space.
        "SELECT count(*) FROM (SELECT DISTINCT hash(range), hash(-range) FROM range(40000000))",
        "SELECT len(list(range)) FROM range(1000000000)",
        "SELECT length(string_agg(repeat('x', 999))) FROM range(9000000)",
    ]:
        assert "memory" in ask(server, sql).message, sql
    assert query(server, "SELECT len(range(9000000))") == [(9_000_000,)]
    assert peak_resident_bytes(server.pid) < 512 << 20
    assert query(server, "SELECT 1") == [(1,)]


def test_small_queries_pass_heavy_ones_which_end_with_their_connections(server):
    request = (
        f"POST /api/v1/sql HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(ENDLESS)}\r\n\r\n"
    )
    clients = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(6)]
    for client in clients:
        client.sendall((request + ENDLESS).encode())
    wait_until(lambda: cpu_seconds(server.pid) > 2)
    server.post_rows("db.t", [{"n": 1}])
    assert query(server, "FROM db.t") == [(1,)]
    for client in clients:
        client.close()

    def is_idle():
        before = cpu_seconds(server.pid)
        time.sleep(0.5)
        return cpu_seconds(server.pid) - before < 0.02

    wait_until(is_idle)


def test_clients_that_stop_reading_hold_nobody_up(server):
    sql = "FROM range(100000000)"
    request = f"POST /api/v1/sql HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(sql)}\r\n\r\n"
    with ExitStack() as stack:
        for _ in range(min(os.cpu_count() + 1, 12)):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 20))
            client.sendall((request + sql).encode())
            assert client.recv(12) == b"HTTP/1.1 200"
        assert query(server, "SELECT 1") == [(1,)]


def test_remote_files_are_read_once_until_an_erasure(start_server, tmp_path):
    with minio_server(tmp_path / "minio") as minio, StorageProxy(minio.port) as proxy:
        config = write_config(tmp_path / "c.toml", {"s3": minio.settings(endpoint=proxy.url)})
        server = start_server(
            "--config", config, "--warehouse", minio.new_bucket(), "--maintenance", "off"
        )
        server.post_rows("db.t", [{"n": 1}, {"n": 2}], wait="visible")
        server.post_rows("db.u", [{"n": 1}], wait="visible")
        reads = []
        proxy.before = lambda request: (
            reads.append(request) if ".parquet" in request.target else None
        )

        def reads_storage():
            reads.clear()
            assert query(server, "SELECT sum(n) FROM db.t") == [(3,)]
            return bool(reads)

        assert reads_storage()
        wait_until(lambda: not reads_storage())
        server.cli("erase", "db.u", "--where", "n = 1", "--yes")
        wait_until(reads_storage)
