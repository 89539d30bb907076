"""Checks a table's metadata against the specification, sharing no code or cache with a writer."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import fastavro

Json = dict[str, Any]
ADDED, DELETED = 1, 2


def local_path(uri: str) -> Path:
    return Path("/" + uri.removeprefix("file:").lstrip("/"))


@cache
def read_avro(uri: str) -> list[Any]:
    with local_path(uri).open("rb") as file:
        return list(fastavro.reader(file))


@dataclass(frozen=True)
class LiveFile:
    path: str
    # Tells apart the deletion vectors of one Puffin file.
    offset: int | None
    is_data: bool
    rows: int
    sequence_number: int
    first_row_id: int | None


def _live_in(manifest: Json) -> Iterator[LiveFile]:
    next_row_id = manifest.get("first_row_id")
    for entry in read_avro(manifest["manifest_path"]):
        if entry["status"] == DELETED:
            continue
        file = entry["data_file"]
        first_row_id = file.get("first_row_id")
        if first_row_id is None and next_row_id is not None:
            first_row_id, next_row_id = next_row_id, next_row_id + file["record_count"]
        number = entry.get("sequence_number")
        yield LiveFile(
            path=file["file_path"],
            offset=file.get("content_offset"),
            is_data=not file.get("content"),
            rows=file["record_count"],
            sequence_number=manifest.get("sequence_number", 0) if number is None else number,
            first_row_id=first_row_id,
        )


def live_files(snapshot: Json) -> list[LiveFile]:
    files = []
    for manifest in read_avro(snapshot["manifest-list"]):
        live = list(_live_in(manifest))
        lowest = manifest.get("min_sequence_number", 0)
        assert all(lowest <= file.sequence_number for file in live), f"too high in {manifest}"
        files += live
    return files


def ancestry(metadata: Json, branch: str = "main") -> list[Json]:
    """The branch's snapshots that the table still has, oldest first."""
    by_id = {snapshot["snapshot-id"]: snapshot for snapshot in metadata["snapshots"]}
    line = [by_id[metadata["refs"][branch]["snapshot-id"]]]
    while parent := by_id.get(line[-1].get("parent-snapshot-id")):
        line.append(parent)
    return line[::-1]


def _check_snapshot(snapshot: Json, files: list[LiveFile], next_row_id: int) -> None:
    assert len({(file.path, file.offset) for file in files}) == len(files), "a file is live twice"
    data = [file for file in files if file.is_data]
    totals = {
        "total-records": sum(file.rows for file in data),
        "total-data-files": len(data),
        "total-delete-files": len(files) - len(data),
    }
    for key, total in totals.items():
        assert int(snapshot["summary"].get(key, total)) == total, (
            f"{key} is not {total}: {snapshot}"
        )
    row_ids = sorted((f.first_row_id, f.rows) for f in data if f.first_row_id is not None)
    for (first, rows), (following, _) in itertools.pairwise([*row_ids, (next_row_id, 0)]):
        assert first + rows <= following, f"row ids from {first} are shared in {snapshot}"


def _check_step(snapshot: Json, before: list[LiveFile], after: list[LiveFile]) -> None:
    numbers = {(file.path, file.offset): file.sequence_number for file in before}
    is_append = snapshot["summary"]["operation"] == "append"
    for file in after:
        if (known := numbers.pop((file.path, file.offset), None)) is not None:
            assert file.sequence_number == known, f"{file} had sequence number {known}"
        elif is_append:
            assert file.sequence_number == snapshot.get("sequence-number", 0), (file, snapshot)
    assert not (is_append and numbers), f"an append dropped {list(numbers)}"


def audit(metadata: Json, branch: str = "main") -> list[Json]:
    """Raises unless the branch's history is sound, and returns it, oldest first."""
    line = ancestry(metadata, branch)
    times = [snapshot["timestamp-ms"] for snapshot in line]
    assert max(*times, metadata["last-updated-ms"]) <= time.time() * 1000, "a time is in the future"
    if metadata["format-version"] > 1:
        numbers = [snapshot["sequence-number"] for snapshot in line]
        assert numbers == sorted(set(numbers)), numbers
        assert numbers[-1] <= metadata["last-sequence-number"]

    contents = [live_files(snapshot) for snapshot in line]
    for snapshot, files in zip(line, contents, strict=True):
        _check_snapshot(snapshot, files, metadata.get("next-row-id", 0))
    for snapshot, before, after in zip(line[1:], contents, contents[1:], strict=False):
        _check_step(snapshot, before, after)
    missing = [file.path for file in contents[-1] if not local_path(file.path).exists()]
    assert not missing, f"live files are missing: {missing}"
    return line


def orphaned_data_files(metadata: Json) -> set[Path]:
    """Files in the engines' data folder that no snapshot names."""
    named = {local_path(f.path) for snapshot in metadata["snapshots"] for f in live_files(snapshot)}
    return set(local_path(metadata["location"]).glob("data/**/*.parquet")) - named
