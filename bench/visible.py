"""Writers whose every batch is visible, with the catalog on PostgreSQL, beside DuckLake."""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa

from bench.gateway import BATCH_ROWS, TABLE, check_rows
from bench.ingest_sides import tables
from bench.ingest_sides.rows import ZSTD_LEVEL
from bench.measuring import at_least, at_most, show
from harness.duck import DUCKLAKE, duckdb_connection
from harness.load import run_producers
from harness.postgres import Postgres, new_schema
from harness.server import Server

# By the number of writers.
RATIO_TARGETS = {1: 2, 16: 40}
SIZE_TARGET = 1.1
# The most rows of a batch that DuckLake keeps in PostgreSQL instead of a file.
INLINING = {"DuckLake": 0, "DuckLake, inlining": BATCH_ROWS}
# Its own backoff, set never to give up.
RETRIES = 100_000


@dataclass(frozen=True)
class Figures:
    per_s: float
    row_bytes: float


def lakegate(
    folder: Path, postgres: Postgres, writers: int, seconds: int
) -> tuple[Figures, pa.Table]:
    """Also gives one batch of the rows, for the peer."""
    with Server(folder, "--state", new_schema(postgres.url)) as server:
        tables.create(server, TABLE, 1)
        flags = {"producers": writers, "rows": BATCH_ROWS, "wait_visible": True}
        run_producers(server, TABLE, requests=1, **flags)
        batch = server.read(TABLE, row_filter="producer = 0")
        flags |= {"requests": 10**9, "first_sequence": 2}
        sent = run_producers(server, TABLE, duration=f"{seconds}s", **flags)
        batches = sent["requests"] + writers
        check_rows(server, batches)
        tasks = server.catalog().load_table(TABLE).scan().plan_files()
        size = sum(task.file.file_size_in_bytes for task in tasks)
    return Figures(sent["requests"] / sent["seconds"], size / (batches * BATCH_ROWS)), batch


def ducklake(
    folder: Path, postgres: Postgres, writers: int, seconds: int, batch: pa.Table, inlined: int
) -> Figures:
    """Each writer is a DuckDB of its own, which already holds the batch as a table."""
    database = folder.name.replace("-", "_")
    postgres.sql(f"CREATE DATABASE {database}")
    source = (
        f"ducklake:postgres:host=127.0.0.1 port={postgres.port} user=postgres dbname={database}"
    )
    insert = "INSERT INTO lake.logs FROM batch"

    def connect(first: bool) -> duckdb.DuckDBPyConnection:
        session = duckdb_connection(DUCKLAKE)
        session.execute("SET enable_progress_bar = false")
        session.execute(f"SET ducklake_max_retry_count = {RETRIES}")
        session.execute(
            f"ATTACH '{source}' AS lake (DATA_PATH '{folder}/', DATA_INLINING_ROW_LIMIT {inlined})"
        )
        session.from_arrow(batch).to_table("batch")
        if first:
            session.execute("CALL lake.set_option('parquet_compression', 'zstd')")
            session.execute(f"CALL lake.set_option('parquet_compression_level', {ZSTD_LEVEL})")
            session.execute("CREATE TABLE lake.logs AS FROM batch LIMIT 0")
        session.execute(insert)
        return session

    sessions = [connect(number == 0) for number in range(writers)]
    end = time.monotonic() + seconds

    def write(session: duckdb.DuckDBPyConnection) -> list[float]:
        landed = []
        while time.monotonic() < end:
            session.execute(insert)
            landed.append(time.monotonic())
        return landed

    with ThreadPoolExecutor(writers) as threads:
        landed = [when for times in threads.map(write, sessions) for when in times]
    batches = len(landed) + writers
    expected = (batches * BATCH_ROWS, batches * sum(range(BATCH_ROWS)))
    found = sessions[0].execute("SELECT count(*), sum(line) FROM lake.logs").fetchone()
    for session in sessions:
        session.close()
    if found != expected:
        raise RuntimeError(f"DuckLake holds a count and sum of {found}, not {expected}")
    size = sum(path.stat().st_size for path in folder.rglob("*.parquet"))
    if bool(size) == bool(inlined):
        raise RuntimeError(f"DuckLake wrote {size} bytes of files, inlining up to {inlined} rows")
    # Writers that are still backing off at the end do not stretch the time.
    return Figures(sum(when <= end for when in landed) / seconds, size / expected[0])


def report(folder: Path, postgres: Postgres, writers: int, seconds: int) -> None:
    print(f"\nWriters: {writers}; batches of {BATCH_ROWS} rows a second, over {seconds} s")
    os.sync()
    ours, batch = lakegate(folder / f"lakegate-{writers}", postgres, writers, seconds)
    show("Lakegate", f"{ours.per_s:,.1f}")
    for name, inlined in INLINING.items():
        os.sync()
        peer = ducklake(
            folder / f"lake-{writers}-{inlined}", postgres, writers, seconds, batch, inlined
        )
        show(name, f"{peer.per_s:,.1f}")
        at_least(f"Times {name}", ours.per_s / peer.per_s, RATIO_TARGETS[writers])
        if not inlined:
            at_most(f"Size over {name}'s", ours.row_bytes / peer.row_bytes, SIZE_TARGET)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench visible", description=__doc__)
    counts = list(RATIO_TARGETS)
    parser.add_argument(
        "--only", nargs="+", type=int, choices=counts, default=counts, help="writers"
    )
    parser.add_argument("--seconds", type=int, default=7, help="for each side")
    options = parser.parse_args(argv)
    print(f"All share {os.cpu_count()} cores; DuckDB {duckdb.__version__}; zstd level {ZSTD_LEVEL}")
    with (
        tempfile.TemporaryDirectory(prefix="lakegate-bench-") as folder,
        Postgres(Path(folder) / "postgres") as postgres,
    ):
        for writers in options.only:
            report(Path(folder), postgres, writers, options.seconds)
    return 0
