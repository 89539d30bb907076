"""Appends from bench/load/commits.cc, which are cheap enough to show the server's own limit."""

import json
from pathlib import Path

from harness.jvm import run_checked
from harness.server import LOAD_BINARY, Server


def append_natively(
    server: Server,
    table: str,
    writers: int,
    *,
    commits: int = 2**62,
    seconds: float = 3600,
    data_file: Path | None = None,
) -> list[tuple[float, float, str]]:
    """Returns when each commit began and ended, and "ok" or its error.

    Each commit adds a copy of `data_file`, a Parquet file of one row in partition 0. Without one,
    it names a file in its writer's own partition that is never written.
    """
    namespace, name = table.split(".")
    output = run_checked(
        [
            *(LOAD_BINARY, "commits", "--url", server.url),
            *("--namespace", namespace, "--table", name, "--writers", str(writers)),
            *("--commits", str(commits), "--duration", f"{round(seconds * 1000)}ms"),
            *(["--data-file", str(data_file)] if data_file else []),
        ]
    )
    return [(start, end, outcome) for log in json.loads(output) for start, end, outcome in log]
