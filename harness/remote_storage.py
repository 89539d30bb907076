"""What the tests of S3 and HDFS share: configuration files, daemons and the contract suite."""

import json
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.server import BUILD, clean_environment

Sections = Mapping[str, Mapping[str, Any]]


def write_config(path: Path, sections: Sections) -> str:
    """Writes {"s3": {"region": "x"}} as TOML, and gives the path. A name may hold dots."""
    lines = []
    for name, settings in sections.items():
        lines += [f"[{name}]", *(f'"{k}" = {json.dumps(v)}' for k, v in settings.items())]
    path.write_text("\n".join(lines) + "\n")
    return str(path)


@contextmanager
def daemon(
    command: Sequence[str | Path], log_path: Path, env: Mapping[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    log_path.parent.mkdir(parents=True, exist_ok=True)
    with log_path.open("wb") as log:
        process = subprocess.Popen(
            command, cwd=log_path.parent, stdout=log, stderr=log, env=clean_environment(env)
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def run_contract(
    root: str, sections: Sections, only: str = "*", env: Mapping[str, str] | None = None
) -> None:
    """Runs test/storage/contract_test.cc, or its tests that match `only`. Raises if one fails."""
    target = {"STORAGE_TEST": json.dumps({"root": root, "sections": sections})}
    done = subprocess.run(
        [BUILD / "storage_test", f"--gtest_filter=Contract.{only}"],
        env=clean_environment({**target, **(env or {})}),
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode != 0 or "[       OK ]" not in done.stdout:
        raise RuntimeError(f"the contract is broken:\n{done.stdout[-6000:]}{done.stderr[-2000:]}")
