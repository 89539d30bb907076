"""A warehouse of many idle tables, of which some are aged and get a trickle of rows."""

import io
import json
import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fastavro
import psutil

from bench.measuring import cpu_seconds, show
from harness.audit import local_path
from harness.server import Server
from harness.sqlite_state import open_state

TABLES = 100_000
STREAMING = 2000
PEER_STREAMING = 50
SNAPSHOTS = 100
INTERVAL_S = 20
ROW_EVERY_S = 10
WARM_UP_S = 20
MEASURED_S = 60
SETTLE_S = 10
IDLE_S = 20
IDLE_TARGET_PERCENT = 2
IDLE_TARGET_MIB = 512
ROW_RATIO_TARGET = 2
CONSOLE_REQUESTS = 11
ROUTE = "/v1/namespaces/db/tables"
SCHEMA = {"type": "struct", "fields": [{"id": 1, "name": "n", "type": "long", "required": False}]}


def empty_manifest_list() -> bytes:
    field = {"name": "manifest_path", "type": "string", "field-id": 500}
    file = io.BytesIO()
    fastavro.writer(file, {"type": "record", "name": "manifest_file", "fields": [field]}, [])
    return file.getvalue()


def empty_summary(server: Server) -> dict[str, str]:
    """A summary as the server writes it, of an append that adds nothing."""
    server.post_rows("db.template", [{"n": 0}], wait="visible")
    summary = server.call("GET", f"{ROUTE}/template")["metadata"]["snapshots"][0]["summary"]
    return {key: "0" if value.isdigit() else value for key, value in summary.items()}


def add_aged(server: Server, name: str, empty_list: bytes, summary: dict[str, str]) -> None:
    """Adds a table with the history of a commit a minute, whose oldest snapshots are retiring."""
    metadata = server.call("POST", ROUTE, {"name": name, "schema": SCHEMA})["metadata"]
    server.request("DELETE", f"{ROUTE}/{name}").ok()
    folder, now_ms = f"{metadata['location']}/metadata", metadata["last-updated-ms"]
    local_path(f"{folder}/snap-1.avro").write_bytes(empty_list)
    for number in range(1, SNAPSHOTS + 1):
        time_ms = now_ms - 60_000 * (SNAPSHOTS - number)
        if number > 1:
            os.link(local_path(f"{folder}/snap-1.avro"), local_path(f"{folder}/snap-{number}.avro"))
        snapshot = {"snapshot-id": number, "sequence-number": number, "timestamp-ms": time_ms}
        snapshot |= {"manifest-list": f"{folder}/snap-{number}.avro", "summary": summary}
        metadata["snapshots"].append(
            snapshot | ({"parent-snapshot-id": number - 1} if number > 1 else {})
        )
        metadata["snapshot-log"].append({"snapshot-id": number, "timestamp-ms": time_ms})
        old_file = f"{folder}/{number - 1:05}-{metadata['table-uuid']}.metadata.json"
        metadata["metadata-log"].append({"metadata-file": old_file, "timestamp-ms": time_ms})
    metadata |= {"current-snapshot-id": SNAPSHOTS, "last-sequence-number": SNAPSHOTS}
    metadata["refs"] = {"main": {"snapshot-id": SNAPSHOTS, "type": "branch"}}
    location = f"{folder}/{SNAPSHOTS:05}-aged.metadata.json"
    local_path(location).write_text(json.dumps(metadata))
    server.call("POST", "/v1/namespaces/db/register", {"name": name, "metadata-location": location})
    rules = {"lakegate.maintenance": "auto", "lakegate.publish.interval": f"{INTERVAL_S}s"}
    update = {"action": "set-properties", "updates": rules}
    server.call("POST", f"{ROUTE}/{name}", {"requirements": [], "updates": [update]})


def idle_cores(server: Server) -> float:
    time.sleep(SETTLE_S)
    before = cpu_seconds(server.pid)
    time.sleep(IDLE_S)
    return (cpu_seconds(server.pid) - before) / IDLE_S


def stream(server: Server, count: int, idle: float) -> tuple[float, float]:
    """Gives the CPU seconds for a row beyond idling, and the greatest age of a staged row."""
    summary, empty_list = empty_summary(server), empty_manifest_list()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: add_aged(server, f"aged{n}", empty_list, summary), range(count)))
        rows = count * (WARM_UP_S + MEASURED_S) // ROW_EVERY_S
        first_measured = count * WARM_UP_S // ROW_EVERY_S
        began, cpu_before, oldest_s, sampled, sent = time.time(), 0.0, 0.0, 0.0, []
        for number in range(rows):
            time.sleep(max(0, began + number * ROW_EVERY_S / count - time.time()))
            if number == first_measured:
                cpu_before = cpu_seconds(server.pid)
            sent.append(pool.submit(server.post_rows, f"db.aged{number % count}", [{"n": number}]))
            if number >= first_measured and time.time() > sampled + 0.25:
                with open_state(server) as state:
                    sampled = time.time()
                    [(staged_ms,)] = state.execute("SELECT MIN(staged_ms) FROM tickets")
                oldest_s = max(oldest_s, sampled - staged_ms / 1000)
        assert sum(row.result()["rows"] for row in sent) == rows
    used = cpu_seconds(server.pid) - cpu_before - idle * MEASURED_S
    return used / (rows - first_measured), oldest_s


def time_console(server: Server, name: str) -> None:
    """Shows the median time of each request by which the console lists and finds tables."""
    after = server.call("GET", "/api/v1/tables")["next"]
    for label, path, query in [
        ("Overview", "/api/v1/overview", {"since": int(1000 * time.time())}),
        ("A page of all tables", "/api/v1/tables", {"after": after}),
        ("A search that finds one table", "/api/v1/tables", {"match": name}),
    ]:
        times_ms = []
        for _ in range(CONSOLE_REQUESTS):
            began = time.perf_counter()
            assert server.request("GET", path, query=query).ok()["tables"]
            times_ms.append(1000 * (time.perf_counter() - began))
        show(label, f"{statistics.median(times_ms):.0f} ms")


def run(tenth: bool) -> None:
    tables, streaming = (TABLES // 10, STREAMING // 10) if tenth else (TABLES, STREAMING)
    print(f"{tables:,} tables, of which {streaming:,} are aged and get a row every {ROW_EVERY_S} s")
    with tempfile.TemporaryDirectory(prefix="lakegate-bench-") as scratch:
        with Server(Path(scratch) / "few") as server:
            server.call("POST", "/v1/namespaces", {"namespace": ["db"]})
            peer_s, _ = stream(server, PEER_STREAMING, idle_cores(server))
        with Server(Path(scratch) / "many") as server, ThreadPoolExecutor(4) as pool:
            server.call("POST", "/v1/namespaces", {"namespace": ["db"]})

            def create(number: int) -> None:
                server.call("POST", ROUTE, {"name": f"idle{number}", "schema": SCHEMA})

            list(pool.map(create, range(tables - streaming)))
            idle = idle_cores(server)
            target = IDLE_TARGET_PERCENT
            show("Idle", f"{100 * idle:.1f}% of a core", f"{target}%", 100 * idle < target)
            mib = psutil.Process(server.pid).memory_info().rss / 2**20
            show("Idle memory", f"{mib:.0f} MiB", f"{IDLE_TARGET_MIB} MiB", mib < IDLE_TARGET_MIB)
            time_console(server, f"db.idle{tables - streaming - 1}")
            row_s, oldest_s = stream(server, streaming, idle)
    ratio = row_s / peer_s
    figure = f"{1000 * row_s:.1f} ms, {ratio:.2f}x of {1000 * peer_s:.1f}"
    label = f"CPU for a row, against {PEER_STREAMING} tables"
    show(label, figure, f"{ROW_RATIO_TARGET}x", ratio <= ROW_RATIO_TARGET)
    show("Oldest staged row", f"{oldest_s:.1f} s", f"{INTERVAL_S} s", oldest_s <= INTERVAL_S)
