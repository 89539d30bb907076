"""Writers, a slow reader, short retention and kill -9 on one table, for SOAK_MINUTES (20)."""

import contextlib
import http.client
import os
import random
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pyarrow as pa
import pytest
import requests

from harness.audit import local_path
from harness.load import COLUMNS, result_of, start_producers
from harness.maintenance import jobs
from harness.sqlite_state import open_state

SECONDS = round(60 * float(os.environ.get("SOAK_MINUTES", "20")))
TABLE = "soak.logs"
PROPERTIES = {
    "lakegate.snapshots.target": "20",
    "lakegate.snapshots.min-age": "5s",
    "lakegate.files.delete-after": "12s",
    "lakegate.compaction.min-age": "2s",
    "lakegate.publish.interval": "1s",
}
PRODUCERS, ROWS = 6, 10
ENGINES = (100, 101)
READER_PAUSE_S = 4
COMMIT_LOG_LENGTH = 20_000
# The commit log takes longer than a short run to fill, so it is held to its own bound.
STATE_QUERY = (
    "SELECT (SELECT COUNT(*) FROM commit_log WHERE snapshot <> ''),"
    " (SELECT MAX(position) FROM commit_log), SUM(pgsize) FROM dbstat"
    " WHERE name NOT LIKE '%commit_log%'"
)
# Shares of the run. No kill falls into the calm stretch, so that a leak of memory has time to show.
CALM = (0.5, 0.95)
EARLY, LATE = (0.3, 0.5), (0.75, 0.95)
CUT_OFF = (
    requests.ConnectionError,
    requests.exceptions.ChunkedEncodingError,
    http.client.HTTPException,
    ConnectionError,
)


def once_served(action):
    """Repeats only what a killed server cut off. Any other error fails the test."""
    deadline = time.monotonic() + 60
    while True:
        try:
            return action()
        except CUT_OFF:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def load(catalog):
    return once_served(lambda: catalog.load_table(TABLE))


def last_sequences(rows):
    """Checks that each writer's requests are there whole, once and without a gap."""
    whole = rows.group_by(["producer", "sequence"]).aggregate(
        [("line", "count"), ("line", "count_distinct")]
    )
    for column in ("line_count", "line_count_distinct"):
        assert set(whole[column].unique().to_pylist()) <= {ROWS}
    writers = whole.group_by("producer").aggregate([("sequence", "max"), ("sequence", "count")])
    assert writers["sequence_max"] == writers["sequence_count"]
    return {row["producer"]: row["sequence_max"] for row in writers.to_pylist()}


def append_with_pyiceberg(server, writer, stop):
    catalog = once_served(server.catalog)
    sent = 0
    while not stop.wait(0.3):
        table = load(catalog)
        rows = [{"producer": writer, "sequence": sent + 1, "line": n} for n in range(ROWS)]
        try:
            table.append(pa.Table.from_pylist(rows, table.schema().as_arrow()))
        except CUT_OFF:
            own = f"producer = {writer} AND sequence = {sent + 1}"
            if len(load(catalog).scan(own).to_arrow()) == 0:
                continue
        sent += 1
    return sent


def read_slowly(server, stop):
    catalog = once_served(server.catalog)
    seen, reads = {}, 0
    while not stop.is_set():
        table = load(catalog)
        time.sleep(READER_PAUSE_S)
        now = last_sequences(
            table.scan(selected_fields=("producer", "sequence", "line")).to_arrow()
        )
        assert all(now[writer] >= last for writer, last in seen.items())
        seen, reads = now, reads + 1
    return reads


def sizes_in(folder):
    sizes = []
    for path in folder.rglob("*.*"):
        with contextlib.suppress(FileNotFoundError):
            sizes.append(path.stat().st_size)
    return sizes


def measure(server):
    description = server.describe(TABLE)
    folder = local_path(description["location"])
    with open_state(server) as state:
        logged, commits, state_bytes = state.execute(STATE_QUERY).fetchone()
    assert logged <= COMMIT_LOG_LENGTH
    return {
        "commits": commits,
        "live files": description["data-files"],
        "files on disk": len(sizes_in(folder)),
        "snapshots": description["snapshots"],
        "metadata bytes": sum(sizes_in(folder / "metadata")),
        "state bytes": state_bytes,
        "memory bytes": psutil.Process(server.pid).memory_info().rss,
    }


def median_of(samples, name, window):
    return statistics.median(s[name] for share, s in samples if window[0] <= share < window[1])


def commits_per_second(samples, window):
    inside = [(share, s["commits"]) for share, s in samples if window[0] <= share < window[1]]
    (start, first), (end, last) = inside[0], inside[-1]
    return (last - first) / ((end - start) * SECONDS)


@pytest.mark.slow
@pytest.mark.timeout(SECONDS + 600)
def test_a_busy_table_stays_exact_and_levels_off(start_server):
    server = start_server("--memory-limit", "256MiB")
    server.cli("create", TABLE, COLUMNS, *(f"--property={k}={v}" for k, v in PROPERTIES.items()))
    gateway = {"requests": 10**9, "rows": ROWS, "duration": f"{SECONDS}s", "pause": "150ms"}
    producers = start_producers(server, TABLE, producers=PRODUCERS, wait_visible=True, **gateway)
    chance = random.Random(1)
    stop = threading.Event()
    samples, kills = [], 0
    with ThreadPoolExecutor() as pool:
        engines = [pool.submit(append_with_pyiceberg, server, writer, stop) for writer in ENGINES]
        reader = pool.submit(read_slowly, server, stop)
        start = time.monotonic()
        try:
            while (share := (time.monotonic() - start) / SECONDS) < 1:
                time.sleep(1 + chance.random())
                samples.append((share, measure(server)))
                if not CALM[0] <= share < CALM[1] and chance.random() < 0.15:
                    server.restart()
                    kills += 1
                for client in [*engines, reader]:
                    assert not client.done(), client.result()
            acknowledged = result_of(producers)["requests"]
        finally:
            stop.set()
            producers.kill()

    last = last_sequences(server.read(TABLE))
    assert [last.pop(writer) for writer in ENGINES] == [engine.result() for engine in engines]
    assert (len(last), sum(last.values())) == (PRODUCERS, acknowledged)
    assert reader.result() > 0 and kills > 0
    assert [job for job in jobs(server, TABLE) if job["status"] == "failed"] == []
    server.cli("verify", TABLE)

    appends = sum(engine.result() for engine in engines)
    print(f"{acknowledged} requests, {appends} appends, {reader.result()} reads, {kills} kills")
    # Retention keeps the last seconds' snapshots and files, so their number follows the rate of
    # commits. The kills slow the early window, and other tests may slow either window.
    faster = max(1, commits_per_second(samples, LATE) / commits_per_second(samples, EARLY))
    print(f"{faster:.2f} times the rate of commits allowed for")
    grown = []
    for name in sorted(samples[0][1].keys() - {"commits"}):
        window, scale = ((0.6, 0.75), 1) if name == "memory bytes" else (EARLY, faster)
        early, late = median_of(samples, name, window), median_of(samples, name, LATE)
        print(f"{name}: {early:,.0f} earlier, {late:,.0f} at the end")
        # What grew steadily would double between the windows; memory, since the last kill.
        if late > 1.5 * scale * early:
            grown.append(name)
    assert grown == []
