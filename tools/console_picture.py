"""Retakes docs/console.png from a real server under a small, mixed load.

./dev build && ./dev exec python -m tools.console_picture
"""

# Before pyarrow, which would load the system's older libstdc++.
import sqlite3  # noqa: F401

# isort: split
import math
import random
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from harness.browser import firefox
from harness.server import ROOT, Server, ndjson

LOAD_S = 100
PAUSE_S = 0.1
# Each table's mean rows in a request, and its properties.
STREAMS = {
    "web.clicks": (2400, ["lakegate.publish.interval=15s"]),
    "logs.requests": (900, ["lakegate.publish.interval=10s"]),
    "iot.readings": (300, ["lakegate.publish.interval=10s"]),
}


def stream(server: Server, table: str) -> Callable[[], None]:
    mean, properties = STREAMS[table]
    columns = "ts timestamptz, user_id long, path string, ms double"
    flags = [f"--property={each}" for each in properties]
    server.cli("create", table, columns, "--partition-by=day(ts)", *flags)
    now = datetime.now(UTC).isoformat()
    lines = [
        ndjson([{"ts": now, "user_id": n, "path": f"/item/{n % 97}", "ms": n % 311 / 7}])
        for n in range(2 * mean)
    ]

    def send() -> None:
        share = 1 + 0.35 * math.sin(time.monotonic() / 9 + mean) + random.uniform(-0.25, 0.25)
        body = b"".join(lines[: int(mean * share)])
        server.post(table, body).ok()

    return send


def race(server: Server) -> Callable[[], None]:
    """Writers that overtake each other."""
    server.cli("create", "shop.orders", "id long")
    catalog = server.catalog()

    def commit() -> None:
        writers = [catalog.load_table("shop.orders") for _ in range(random.randint(2, 4))]
        for writer in writers:
            writer.append(pa.table({"id": [1, 2]}))
        time.sleep(0.4)

    return commit


@contextmanager
def under_load(server: Server) -> Iterator[None]:
    stop = threading.Event()

    def repeat(step: Callable[[], None]) -> None:
        while not stop.wait(PAUSE_S):
            step()

    steps = [*(stream(server, table) for table in STREAMS), race(server)]
    with ThreadPoolExecutor(len(steps)) as pool:
        runs = [pool.submit(repeat, step) for step in steps]
        try:
            yield
        finally:
            stop.set()
    for run in runs:
        run.result()


def main() -> None:
    size: Any = {"width": 1360, "height": 884}
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder)) as server,
        firefox(dark=True) as browser,
        under_load(server),
    ):
        time.sleep(LOAD_S)
        page = browser.new_page(viewport=size)
        page.goto(server.url)
        page.get_by_role("table", name="Tables").wait_for()
        page.wait_for_timeout(500)
        page.screenshot(path=ROOT / "docs" / "console.png")


if __name__ == "__main__":
    main()
