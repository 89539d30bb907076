"""Iceberg's Java library, committing through Lakegate or through JdbcCatalog."""

import json
import subprocess
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from bench.commit_sides.lakegate import keeping, serving
from bench.commit_sides.measure import SNAPSHOTS_KEPT, Cell, Commit, Run, folder_bytes
from harness import jvm

# What an INSERT in Spark 3.5 adds to its summary. A MERGE that only inserts adds the same.
SPARK_INSERT = {"spark.app.id": "local-1", "engine-name": "spark", "engine-version": "3.5.6"}
# Long enough for every writer in line for a turn to land.
INSERT_DRAIN_S = 10


@dataclass(frozen=True)
class Backoff:
    min_wait_ms: int
    max_wait_ms: int


@cache
def _writers() -> subprocess.Popen[str]:
    """Ends when this process does, since its input closes."""
    flags = ["-Xms2g", "-Xmx6g", "-XX:+UseParallelGC"]
    # Real writers have a JVM each. Here they would queue for a pool of one thread a core.
    flags.append("-Diceberg.worker.num-threads=256")
    # Writers that are cut off log their interruption.
    flags.append("-Dorg.slf4j.simpleLogger.log.org.apache.iceberg=off")
    command = jvm.java_command("bench", "CommitWriters", flags=flags)
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _ask(job: dict[str, Any]) -> Any:
    process = _writers()
    assert process.stdin is not None and process.stdout is not None
    print(json.dumps(job), file=process.stdin, flush=True)
    if not (answer := process.stdout.readline()):
        raise RuntimeError(f"the Java writers ended with status {process.wait()}")
    return json.loads(answer)


def _run(
    cell: Cell,
    warehouse: Path,
    catalog: dict[str, str],
    table: dict[str, str],
    summary: dict[str, str],
) -> Run:
    job = {"catalog": catalog, "table": table, "summary": summary, "snapshots": SNAPSHOTS_KEPT}
    before = _ask(job | {"writers": 0})
    bytes_before = folder_bytes(warehouse)
    after = _ask(
        job
        | {
            "writers": cell.writers,
            "write_delay_ms": cell.write_delay_ms,
            "seconds": cell.seconds,
            "drain_seconds": cell.drain_s,
        }
    )
    if after["snapshots"] < SNAPSHOTS_KEPT:
        raise RuntimeError(f"the table kept only {after['snapshots']} snapshots")
    return Run(
        [Commit(**commit) for commit in after["commits"]],
        commits_in_table=after["files"] - before["files"],
        metadata_bytes=folder_bytes(warehouse) - bytes_before,
    )


def _through_lakegate(cell: Cell, table: dict[str, str], summary: dict[str, str]) -> Run:
    with serving(cell) as server:
        connections = str(cell.writers)
        catalog = {
            "uri": server.url,
            "rest.client.max-connections": connections,
            "rest.client.connections-per-route": connections,
        }
        return _run(cell, server.warehouse, catalog, keeping(SNAPSHOTS_KEPT) | table, summary)


def through_lakegate(cell: Cell) -> Run:
    return _through_lakegate(cell, {"commit.retry.num-retries": "0"}, {})


def spark_inserts(cell: Cell, opted_in: bool) -> Run:
    """The writers retry as the table's default properties tell them to."""
    table = {"lakegate.commit.rebase": "appends"} if opted_in else {}
    return _through_lakegate(replace(cell, drain_s=INSERT_DRAIN_S), table, SPARK_INSERT)


def through_jdbc(cell: Cell, backoff: Backoff) -> Run:
    warehouse = cell.folder / "warehouse"
    catalog = {
        "uri": f"jdbc:sqlite:{cell.folder}/catalog.db?journal_mode=WAL&busy_timeout=60000",
        "warehouse": str(warehouse),
    }
    table = {
        "commit.retry.num-retries": "1000000",
        "commit.retry.min-wait-ms": str(backoff.min_wait_ms),
        "commit.retry.max-wait-ms": str(backoff.max_wait_ms),
    }
    return _run(cell, warehouse, catalog, table, {})
