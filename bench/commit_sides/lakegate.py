"""Lakegate under the native generator, and under stock PyIceberg."""

from collections.abc import Callable
from dataclasses import replace

from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import LongType, NestedField

from bench.commit_sides.measure import OK, SNAPSHOTS_KEPT, Cell, Commit, Run, folder_bytes
from harness.audit import local_path
from harness.native_commits import append_natively
from harness.pyiceberg_writers import Job, run_writers
from harness.server import Server

FILLING_WRITERS = 50


def keeping(snapshots: int) -> dict[str, str]:
    """The properties of a table that holds this many snapshots, and folds none."""
    return dict.fromkeys(("lakegate.snapshots.target", "lakegate.snapshots.max"), str(snapshots))


def serving(cell: Cell) -> Server:
    # The data files that most writers name are never written, so there is nothing to compact.
    delay = ("--storage-write-delay", f"{cell.write_delay_ms}ms")
    return Server(cell.folder, *delay, "--maintenance", "off")


def create_table(server: Server, name: str, properties: dict[str, str]) -> Table:
    catalog = server.catalog()
    catalog.create_namespace_if_not_exists("db")
    return catalog.create_table(
        name,
        Schema(NestedField(1, "id", LongType()), NestedField(2, "part", LongType())),
        partition_spec=PartitionSpec(PartitionField(2, 1000, IdentityTransform(), "part")),
        properties=properties,
    )


def _run(cell: Cell, snapshots: int, write: Callable[[Server], list[Commit]]) -> Run:
    with serving(cell) as server:
        table = create_table(server, "db.t", keeping(snapshots) | {"commit.retry.num-retries": "0"})
        append_natively(server, "db.t", FILLING_WRITERS, commits=snapshots)
        folder = local_path(table.location()) / "metadata"
        bytes_before = folder_bytes(folder)

        commits = write(server)

        head = table.refresh().current_snapshot()
        assert head is not None and head.summary is not None
        if len(table.snapshots()) < snapshots:
            raise RuntimeError(f"the table kept only {len(table.snapshots())} snapshots")
        files = int(head.summary.additional_properties["total-data-files"])
        return Run(commits, files - snapshots, folder_bytes(folder) - bytes_before)


def native(cell: Cell) -> Run:
    def write(server: Server) -> list[Commit]:
        spans = append_natively(server, "db.t", cell.writers, seconds=cell.seconds)
        return [Commit(*span) for span in spans]

    return _run(cell, SNAPSHOTS_KEPT, write)


def pyiceberg(cell: Cell, snapshots: int = SNAPSHOTS_KEPT) -> Run:
    def write(server: Server) -> list[Commit]:
        commits = []
        for writer in run_writers(Job(server.url, "db.t", cell.writers, seconds=cell.seconds)):
            commits += [Commit(start, end, OK) for start, end in writer.spans_s]
            commits += [Commit(0, 0, failure) for failure in writer.failures]
        return commits

    return replace(_run(cell, snapshots, write), count_whole_run=True)
