"""Commits a second to one table: Lakegate beside JdbcCatalog, delta-rs and Paimon's catalog."""

import argparse
import itertools
import os
import tempfile
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.commit_sides import delta, java, lakegate, long_history, other_formats
from bench.commit_sides.measure import SNAPSHOTS_KEPT, Cell, Figures, Run, summarise

JDBC_RATIO_TARGET = 20
NATIVE_TARGET_PER_S = 3000
TARGET_WRITERS = 200
INSERT_WRITERS = 50
INSERT_SIDES = ("insert", "insert-opted-in")
INSERT_JDBC_RATIO_TARGET = 0.7
INSERT_P99_TARGET_S = 5
PAIMON_WRITERS = 50
PAIMON_RATIO_TARGET = 10
DELTA_WRITERS = 20
DELTA_ATTEMPTS_TARGET = 3
DELTA_P99_RATIO_TARGET = 3
# These sides run with only one number of writers.
WRITERS_OF = {
    **dict.fromkeys(INSERT_SIDES, INSERT_WRITERS),
    **dict.fromkeys(("paimon", "paimon-alone"), PAIMON_WRITERS),
    "delta-kernel": DELTA_WRITERS,
}
# Runs of one side differ by about this much.
SAME_RATE_RATIO = 0.9
# Each writer is a process that parses every snapshot, so more would measure only Python.
PYICEBERG_WRITERS_MAX = 20
MANY_SNAPSHOTS = 1000
JVM_WARM_UP_S = 10
REPLY_TARGET_KB = 150
WRITTEN_TARGET_KB = 100
OLD_TABLE_RATE_TARGET = 0.7

SIDES = {
    "java": "Lakegate, Java",
    "insert": "Lakegate, Spark's INSERT",
    "insert-opted-in": "  with rebase=appends",
    "jdbc": "JdbcCatalog, Java",
    "delta": "delta-rs",
    "delta-kernel": "Lakegate, Delta's kernel",
    "paimon": "Lakegate, Paimon",
    "paimon-alone": "Paimon's own catalog",
    "native": "Lakegate, native",
    "pyiceberg": "Lakegate, PyIceberg",
    "pyiceberg-long": f"  with {MANY_SNAPSHOTS:,} snapshots",
}

METHOD = f"""\
Each commit adds one file to its writer's own partition; only PyIceberg writes that file too.
Paimon's writers and Delta's kernel write it before each commit, into one of two partitions.
Iceberg tables keep {SNAPSHOTS_KEPT} snapshots, and Delta checkpoints every
{delta.CHECKPOINT_INTERVAL} versions. Lakegate syncs every file and its writers never retry, except
those that commit as Spark 3.5's INSERT does; the peers sync no file and retry without limit.
JdbcCatalog runs in its writers' process, on SQLite.
Commits still waiting at the end are cut off, and p99 is then a lower bound. Writers and server
share {os.cpu_count()} cores."""

Results = dict[tuple[str, int, int], Figures]


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench commits", description=__doc__)
    parser.add_argument("--sides", nargs="*", choices=SIDES, default=list(SIDES))
    parser.add_argument(
        "--history", type=int, default=100_000, help="commits of the old table; 0 for none"
    )
    writers = [1, 20, INSERT_WRITERS, TARGET_WRITERS]
    parser.add_argument("--writers", nargs="+", type=int, default=writers)
    parser.add_argument("--delays", nargs="+", type=int, default=[0, 30], help="ms for each write")
    parser.add_argument("--seconds", type=float, default=7, help="measured time of each cell")
    parser.add_argument("--warm-up", type=float, default=2, help="seconds before that")
    parser.add_argument(
        "--jdbc-backoff",
        nargs=2,
        type=int,
        default=[1000, 60_000],
        metavar=("MIN_MS", "MAX_MS"),
        help="waits between JdbcCatalog's retries; shorter ones spend the cores on lost attempts",
    )
    return parser.parse_args(argv)


def measure(
    side: Callable[[Cell], Run], writers: int, delay_ms: int, warm_up_s: float, seconds: float
) -> Figures:
    with tempfile.TemporaryDirectory(prefix="lakegate-bench-") as folder:
        cell = Cell(Path(folder), writers, delay_ms, warm_up_s, seconds)
        # The peers leave their writes unsynced, which the next side would otherwise pay for.
        os.sync()
        return summarise(cell, side(cell))


def print_row(side: str, writers: int, delay_ms: int, figures: Figures) -> None:
    p99 = f"{'>' if figures.cut_off else ''}{figures.p99_s * 1000:,.0f}"
    print(
        f"{delay_ms:>8} {writers:>8}  {SIDES[side]:<24}{figures.per_second:>10,.1f}{p99:>9}"
        f"{len(figures.errors):>8}{figures.cut_off:>9}{figures.bytes_per_commit:>14,.0f}",
        flush=True,
    )
    if figures.errors:
        print(f"    first failure: {figures.errors[0][:300]}")


def verdict(what: str, measured: str, target: str, met: bool) -> None:
    print(f"  {what:<48}{measured:>10}   target {target:<8}{'met' if met else 'MISSED'}")


def cells_of(results: Results, writers: int, delay_ms: int) -> dict[str, Figures]:
    return {key[0]: cell for key, cell in results.items() if key[1:] == (writers, delay_ms)}


def print_ratio(cells: dict[str, Figures], side: str, peer: str, target: float) -> None:
    if side in cells and peer in cells:
        theirs = cells[peer].per_second
        ratio = cells[side].per_second / theirs if theirs else float("inf")
        what = f"{SIDES[side].strip()} / {SIDES[peer]}"
        verdict(what, f"{ratio:.2f}x", f"{target}x", ratio >= target)


def print_insert_targets(results: Results, delay_ms: int) -> None:
    cells = cells_of(results, INSERT_WRITERS, delay_ms)
    if "insert" not in cells:
        return
    print(f"\n{INSERT_WRITERS} writers as Spark's INSERT, {delay_ms} ms added to each write")
    print_ratio(cells, "insert", "jdbc", INSERT_JDBC_RATIO_TARGET)
    print_ratio(cells, "insert-opted-in", "java", SAME_RATE_RATIO)
    p99_s = cells["insert"].p99_s
    verdict("p99", f"{p99_s:.1f} s", f"{INSERT_P99_TARGET_S} s", p99_s < INSERT_P99_TARGET_S)
    lost = sum(
        len(cells[side].errors) + cells[side].cut_off for side in cells.keys() & INSERT_SIDES
    )
    verdict("Commits that failed or never landed", str(lost), "0", lost == 0)


def print_other_formats_targets(results: Results, delay_ms: int) -> None:
    cells = cells_of(results, PAIMON_WRITERS, delay_ms)
    if "paimon" in cells:
        print(f"\n{PAIMON_WRITERS} Paimon writers, {delay_ms} ms added to each write")
        print_ratio(cells, "paimon", "paimon-alone", PAIMON_RATIO_TARGET)
    cells = cells_of(results, DELTA_WRITERS, delay_ms)
    if ours := cells.get("delta-kernel"):
        print(f"\n{DELTA_WRITERS} Delta writers, {delay_ms} ms added to each write")
        lost = len(ours.errors) + ours.cut_off
        verdict("Commits that failed or never landed", str(lost), "0", lost == 0)
        most, target = ours.most_attempts, DELTA_ATTEMPTS_TARGET
        verdict("Most attempts at one commit", str(most), str(target), most <= target)
        if "delta" in cells:
            ratio, target = cells["delta"].p99_s / ours.p99_s, DELTA_P99_RATIO_TARGET
            verdict("delta-rs's p99 / ours", f"{ratio:.2f}x", f"{target}x", ratio >= target)


def print_targets(results: Results, delay_ms: int) -> None:
    cells = cells_of(results, TARGET_WRITERS, delay_ms)
    ours = [side for side in ("java", "native") if side in cells]
    if ours:
        print(f"\n{TARGET_WRITERS} writers, {delay_ms} ms added to each write")
    print_ratio(cells, "java", "jdbc", JDBC_RATIO_TARGET)
    print_ratio(cells, "java", "delta", 1)
    if "native" in cells:
        rate = cells["native"].per_second
        target = NATIVE_TARGET_PER_S
        verdict("The server's ceiling, commits/s", f"{rate:,.0f}", f"{target:,}", rate >= target)
    if ours:
        failures = sum(len(cells[side].errors) for side in ours)
        verdict("Failures through Lakegate", str(failures), "0", failures == 0)


def print_history_targets(commits: int) -> None:
    costs = long_history.measure(commits)
    print(f"\nAfter {commits:,} commits, with default settings")
    for what, size, target in [
        ("A load's reply, uncompressed", costs.reply_bytes, REPLY_TARGET_KB),
        ("Metadata written for one writer's commit", costs.written_bytes, WRITTEN_TARGET_KB),
    ]:
        verdict(what, f"{size / 1000:.0f} KB", f"{target} KB", size < 1000 * target)
    ratio = costs.pyiceberg_per_s / costs.young_pyiceberg_per_s
    what = f"PyIceberg's {costs.pyiceberg_per_s:.1f}/s / its rate at 100 commits"
    verdict(what, f"{ratio:.2f}x", f"{OLD_TABLE_RATE_TARGET}x", ratio >= OLD_TABLE_RATE_TARGET)


def main(argv: list[str]) -> int:
    options = parse(argv)
    runners: dict[str, Callable[[Cell], Run]] = {
        "java": java.through_lakegate,
        "insert": partial(java.spark_inserts, opted_in=False),
        "insert-opted-in": partial(java.spark_inserts, opted_in=True),
        "jdbc": partial(java.through_jdbc, backoff=java.Backoff(*options.jdbc_backoff)),
        "delta": delta.run,
        "delta-kernel": partial(other_formats.through_lakegate, format="delta"),
        "paimon": partial(other_formats.through_lakegate, format="paimon"),
        "paimon-alone": other_formats.paimon_alone,
        "native": lakegate.native,
        "pyiceberg": lakegate.pyiceberg,
        "pyiceberg-long": partial(lakegate.pyiceberg, snapshots=MANY_SNAPSHOTS),
    }
    print(textwrap.fill(METHOD, 92), end="\n\n", flush=True)
    for side in ("java", "insert", "jdbc"):
        if side in options.sides:
            measure(runners[side], 1, 0, 0, min(JVM_WARM_UP_S, 2 * options.seconds))

    print(
        f"{'delay ms':>8} {'writers':>8}  {'':<24}{'commits/s':>10}{'p99 ms':>9}"
        f"{'failed':>8}{'cut off':>9}{'bytes/commit':>14}"
    )
    results: Results = {}
    for delay_ms, writers, side in itertools.product(
        options.delays, options.writers, options.sides
    ):
        # PyIceberg's own writes cannot be delayed.
        if side.startswith("pyiceberg") and (delay_ms or writers > PYICEBERG_WRITERS_MAX):
            continue
        if writers != WRITERS_OF.get(side, writers):
            continue
        figures = measure(runners[side], writers, delay_ms, options.warm_up, options.seconds)
        results[side, writers, delay_ms] = figures
        print_row(side, writers, delay_ms, figures)
    for delay_ms in options.delays:
        print_targets(results, delay_ms)
        print_insert_targets(results, delay_ms)
        print_other_formats_targets(results, delay_ms)
    if options.history:
        print_history_targets(options.history)
    return 0
