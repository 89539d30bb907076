"""A one-node Trino on loopback, whose catalog `lake` is a Lakegate server."""

import json
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from harness import jvm
from harness.manual import DEFAULT_ADDRESS, blocks
from harness.ports import free_port

START_TIMEOUT_S = 240
REQUEST_TIMEOUT_S = 60
# Those of env/trino.yml and of test/jvm/trino.
OLD, CURRENT = 434, 476


class QueryError(Exception):
    pass


class Trino:
    def __init__(self, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}"

    def rows(self, statement: str) -> list[tuple[Any, ...]]:
        headers = {"X-Trino-User": "test", "X-Trino-Catalog": "lake"}
        request = urllib.request.Request(f"{self.url}/v1/statement", statement.encode(), headers)
        rows: list[tuple[Any, ...]] = []
        while True:
            with urllib.request.urlopen(request, timeout=REQUEST_TIMEOUT_S) as response:
                page = json.load(response)
            if "error" in page:
                raise QueryError(json.dumps(page["error"])[:4000])
            rows += map(tuple, page.get("data", []))
            if "nextUri" not in page:
                return rows
            request = urllib.request.Request(page["nextUri"], headers=headers)


def _install(version: int) -> tuple[str, Path]:
    """Gives the Java that the version runs on, and its folder."""
    if version == OLD:
        return "java", jvm.conda_environment("trino") / "opt" / "trino-server"

    def unpack(folder: Path) -> None:
        folder.mkdir()
        # All of it, since the plugins' jars are hard links to each other.
        jvm.run_checked(["tar", "-xf", *jvm.jars("trino"), "-C", folder])

    pom = jvm.PROJECTS / "trino" / "pom.xml"
    unpacked = jvm.prepared(jvm.DOWNLOADS / "jvm" / "trino" / "unpacked", [pom], unpack)
    java = jvm.conda_environment("java-24") / "bin" / "java"
    return str(java), unpacked / f"trino-server-{version}"


def _configure(folder: Path, installation: Path, port: int, catalog: str) -> None:
    settings = {
        "node.environment": "test",
        "node.internal-address": "127.0.0.1",
        "node.bind-ip": "127.0.0.1",
        "http-server.http.port": port,
        "http-server.log.enabled": "false",
        "discovery.uri": f"http://127.0.0.1:{port}",
        "web-ui.enabled": "false",
    }
    etc = folder / "etc"
    (etc / "catalog").mkdir(parents=True)
    (etc / "config.properties").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
    (etc / "catalog" / "lake.properties").write_text(catalog)
    # Loading every connector would take most of a minute.
    (folder / "plugin").mkdir()
    (folder / "plugin" / "iceberg").symlink_to(installation / "plugin" / "iceberg")


def _is_ready(trino: Trino) -> bool:
    with suppress(OSError, QueryError):
        return bool(trino.rows("SHOW SCHEMAS"))
    return False


def catalog_properties(url: str) -> str:
    """The manual's lake.properties, for the server at `url`."""
    [(_, printed)] = blocks(jvm.ROOT / "docs" / "reference" / "engines.md", "Trino")
    return printed.replace(f"http://{DEFAULT_ADDRESS}", url)


@contextmanager
def trino_server(folder: Path, catalog: str, version: int) -> Iterator[Trino]:
    """`catalog` is the text of lake.properties."""
    java, installation = _install(version)
    port = free_port()
    _configure(folder, installation, port, catalog)
    command = [
        *(java, "-Xmx3g", *jvm.LEAN_FLAGS, "-Djdk.attach.allowAttachSelf=true"),
        *("-Dconfig=etc/config.properties", "-cp", f"{installation}/lib/*"),
        "io.trino.server.TrinoServer",
    ]
    log_path = folder / "trino.log"
    with log_path.open("wb") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        trino, deadline = Trino(port), time.monotonic() + START_TIMEOUT_S
        while not _is_ready(trino):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Trino did not start:\n{log_path.read_text()[-4000:]}")
            time.sleep(0.5)
        yield trino
    finally:
        process.kill()
        process.wait()
