"""Flight scans beside PyIceberg's, and the gateway's latency while 100 scans run."""

import argparse
import http.client
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil
from pyarrow import flight

from harness.load import run_producers
from harness.reading import ARROW_STREAM, fetch, flight_info
from harness.server import Server, table_path

MIN_SPEEDUP = 2
MAX_GATEWAY_P99_MS = 500
CONCURRENT_SCANS = 100
ROUNDS = 5


@dataclass(frozen=True)
class ScanTimes:
    """Median seconds from a table's name to its rows as an Arrow table in this process."""

    rows: int
    flight_s: float
    pyiceberg_s: float

    @property
    def speedup(self) -> float:
        return self.pyiceberg_s / self.flight_s


@dataclass(frozen=True)
class Contention:
    quiet_p99_ms: float
    p99_ms: float
    scanned_bytes_per_s: float
    # Of one-row scans made meanwhile.
    small_scan_p50_ms: float
    small_scan_max_ms: float
    peak_memory_bytes: int


def compare_scans(server: Server, table: str, where: str = "") -> ScanTimes:
    """Alternates the two sides, after a round that warms both."""
    catalog = server.catalog()
    with flight.connect(server.flight_url) as client:
        sides: list[Callable[[], int]] = [
            lambda: len(fetch(client, flight_info(client, table=table, where=where))),
            lambda: len(catalog.load_table(table).scan(where or "true").to_arrow()),
        ]
        counts = set()
        seconds: list[list[float]] = [[], []]
        for _ in range(ROUNDS + 1):
            for side, times in zip(sides, seconds, strict=True):
                start = time.perf_counter()
                counts.add(side())
                times.append(time.perf_counter() - start)
    if len(counts) != 1:
        raise RuntimeError(f"the scans gave different numbers of rows: {counts}")
    return ScanTimes(counts.pop(), *(statistics.median(times[1:]) for times in seconds))


def _gateway_p99_ms(server: Server, table: str, seconds: int) -> float:
    load = {"producers": 50, "requests": 10**6, "pause": "50ms", "duration": f"{seconds}s"}
    return float(run_producers(server, table, **load)["latency-ms"]["p99"])


def _scan_repeatedly(server: Server, table: str, stop: threading.Event) -> int:
    buffer = bytearray(256 * 1024)
    received = 0
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=120)
    while not stop.is_set():
        connection.request("GET", table_path(table, "/rows"), headers={"Accept": ARROW_STREAM})
        reply = connection.getresponse()
        if reply.status != 200:
            raise RuntimeError(f"a scan got HTTP {reply.status}: {reply.read()!r}")
        while not stop.is_set() and (count := reply.readinto(buffer)):
            received += count
    connection.close()
    return received


def gateway_under_scans(server: Server, table: str, seconds: int = 10) -> Contention:
    """50 producers write to other tables while 100 clients keep scanning all of `table`."""
    quiet_p99_ms = _gateway_p99_ms(server, "contention.quiet", seconds)
    server.post_rows("contention.small", [{"id": 1}], wait="visible")
    process = psutil.Process(server.pid)
    stop = threading.Event()
    small_ms: list[float] = []
    peak_bytes = 0
    with ThreadPoolExecutor(CONCURRENT_SCANS + 1) as pool:
        start = time.perf_counter()
        scans = [
            pool.submit(_scan_repeatedly, server, table, stop) for _ in range(CONCURRENT_SCANS)
        ]
        gateway = pool.submit(_gateway_p99_ms, server, "contention.busy", seconds)
        try:
            while not gateway.done():
                time.sleep(0.2)
                peak_bytes = max(peak_bytes, process.memory_info().rss)
                asked = time.perf_counter()
                server.request("GET", table_path("contention.small", "/rows")).ok()
                small_ms.append(1000 * (time.perf_counter() - asked))
        finally:
            stop.set()
        rate = sum(scan.result() for scan in scans) / (time.perf_counter() - start)
    median_ms = statistics.median(small_ms)
    return Contention(quiet_p99_ms, gateway.result(), rate, median_ms, max(small_ms), peak_bytes)


def fill(server: Server, table: str, commits: int, rows: int) -> None:
    """The load generator's log rows, `rows` in each of `commits` commits."""
    run_producers(server, table, producers=1, requests=commits, rows=rows, wait_visible=True)


def run(server: Server) -> bool:
    """Prints the figures, and gives whether all met their targets. Needs `--maintenance off`."""
    fill(server, "scans.small_files", 500, 2000)
    fill(server, "scans.large_files", 4, 500_000)
    cases = [
        ("500 small files", "scans.small_files", ""),
        ("4 large files", "scans.large_files", ""),
        ("4 large files, filtered", "scans.large_files", "level = 'ERROR'"),
    ]
    met = True
    print(f"{'Scan':<26}{'Rows':>10}{'Flight':>10}{'PyIceberg':>11}  Ratio (target {MIN_SPEEDUP})")
    for label, table, where in cases:
        times = compare_scans(server, table, where)
        met &= times.speedup >= MIN_SPEEDUP
        print(
            f"{label:<26}{times.rows:>10,}{times.flight_s:>9.3f}s{times.pyiceberg_s:>10.3f}s"
            f"  {times.speedup:.2f}"
        )
    busy = gateway_under_scans(server, "scans.large_files")
    print(
        f"Gateway p99: {busy.quiet_p99_ms:.0f} ms alone, {busy.p99_ms:.0f} ms beside "
        f"{CONCURRENT_SCANS} scans (target {MAX_GATEWAY_P99_MS})\n"
        f"Meanwhile: {busy.scanned_bytes_per_s / 2**20:.0f} MiB/s scanned; a one-row scan took "
        f"{busy.small_scan_p50_ms:.0f} ms (at most {busy.small_scan_max_ms:.0f}); "
        f"the server held at most {busy.peak_memory_bytes / 2**20:.0f} MiB"
    )
    return met and busy.p99_ms < MAX_GATEWAY_P99_MS


def main(argv: list[str]) -> int:
    argparse.ArgumentParser("./dev bench scans", description=__doc__).parse_args(argv)
    with (
        tempfile.TemporaryDirectory(prefix="lakegate-bench-") as folder,
        Server(Path(folder), "--maintenance", "off") as server,
    ):
        return 0 if run(server) else 1
