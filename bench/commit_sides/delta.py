"""delta-rs: writers that race for the next log entry, with no server."""

import json
import os
import sys
import threading
import time
import uuid
from pathlib import Path

from deltalake import CommitProperties, DeltaTable, Field, Schema
from deltalake.schema import PrimitiveType
from deltalake.transaction import AddAction

from bench.commit_sides.measure import CUT_OFF, OK, SNAPSHOTS_KEPT, Cell, Commit, Run, folder_bytes
from harness import jvm

SCHEMA = Schema([Field(name, PrimitiveType("long")) for name in ("id", "part")])
# Half as fast again as the default of 100, since each writer replays the log since the checkpoint.
CHECKPOINT_INTERVAL = 10
NEVER_GIVE_UP = CommitProperties(max_commit_retries=1_000_000)


def _append(table: DeltaTable, part: int) -> None:
    path = f"part={part}/{uuid.uuid4()}.parquet"
    file = AddAction(path, 512 << 20, {"part": str(part)}, 0, True, '{"numRecords":1}')
    table.update_incremental()
    table.create_write_transaction(
        [file], "append", SCHEMA, ["part"], commit_properties=NEVER_GIVE_UP
    )


def _delay_library() -> Path:
    source = Path(__file__).with_name("slow_writes.c")

    def build(folder: Path) -> None:
        folder.mkdir()
        jvm.run_checked(["cc", "-shared", "-fPIC", "-o", folder / "slow_writes.so", source])

    return jvm.prepared(jvm.DOWNLOADS / "slow_writes", [source], build) / "slow_writes.so"


def run(cell: Cell) -> Run:
    settings = {"delta.checkpointInterval": str(CHECKPOINT_INTERVAL)}
    table = DeltaTable.create(cell.folder, SCHEMA, partition_by=["part"], configuration=settings)
    for _ in range(SNAPSHOTS_KEPT):
        _append(table, 0)
    bytes_before = folder_bytes(cell.folder)
    delay = {"LD_PRELOAD": str(_delay_library()), "WRITE_DELAY_MS": str(cell.write_delay_ms)}
    arguments = map(str, [cell.folder, cell.writers, cell.seconds, cell.drain_s])
    output = jvm.run_checked(
        [sys.executable, "-m", "bench.commit_sides.delta", *arguments],
        env=delay if cell.write_delay_ms else {},
    )
    commits = [Commit(*commit) for commit in json.loads(output)]
    if any(c.outcome == OK and c.end_s - c.start_s < cell.write_delay_ms / 1000 for c in commits):
        raise RuntimeError("delta-rs wrote without the delay: see slow_writes.c")
    return Run(
        commits,
        commits_in_table=DeltaTable(cell.folder).version() - SNAPSHOTS_KEPT,
        metadata_bytes=folder_bytes(cell.folder) - bytes_before,
    )


def _race(folder: str, writers: int, seconds: float, drain_s: float) -> list[Commit]:
    tables = [DeltaTable(folder) for _ in range(writers)]
    logs: list[list[Commit]] = [[] for _ in tables]
    origin = time.monotonic()

    def now() -> float:
        return time.monotonic() - origin

    def write(part: int) -> None:
        while (start := now()) < seconds:
            logs[part].append(Commit(start, seconds + drain_s, CUT_OFF))
            try:
                _append(tables[part], part)
                logs[part][-1] = Commit(start, now(), OK)
            except Exception as error:
                logs[part][-1] = Commit(start, now(), repr(error))

    threads = [threading.Thread(target=write, args=(part,)) for part in range(writers)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, seconds + drain_s - now()))
    return [commit for log in logs for commit in log]


if __name__ == "__main__":
    _, folder, writers, seconds, drain_s = sys.argv
    print(json.dumps(_race(folder, int(writers), float(seconds), float(drain_s))), flush=True)
    # Writers that are still retrying cannot be interrupted.
    os._exit(0)
