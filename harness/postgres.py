"""Runs a real PostgreSQL server on a free loopback port."""

from __future__ import annotations

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from harness.ports import free_port

START_TIMEOUT_S = 60


def run_sql(url: str, text: str) -> str:
    """Runs statements with psql, and gives their rows as lines of values joined by |."""
    command = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", url]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return done.stdout.strip()


def new_schema(url: str) -> str:
    """Makes an empty schema in the database, and gives a URL that uses it."""
    name = f"s{uuid.uuid4().hex}"
    run_sql(url, f"CREATE SCHEMA {name}")
    return f"{url}?options=-csearch_path%3D{name}"


class Postgres:
    """`with Postgres(folder) as pg: ...`. The folder gets postgres.log.

    After stop() or crash(), start() uses the same port and data.
    """

    def __init__(
        self,
        folder: Path,
        settings: Mapping[str, str] | None = None,
        standby_of: Postgres | None = None,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.log_path = folder / "postgres.log"
        self.port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self._settings = {
            "listen_addresses": "127.0.0.1",
            "port": str(self.port),
            "unix_socket_directories": "",
            # Clusters share a server, and six busy nodes would exceed the default of 100.
            "max_connections": "300",
            **(settings or {}),
        }
        self._primary = standby_of
        self._process: subprocess.Popen[bytes] | None = None
        # PostgreSQL refuses to run as root, and pytest's folders are closed to other users.
        self._data = tempfile.mkdtemp(prefix="postgres-")
        self._as_user: dict[str, Any] = {"cwd": self._data}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self._data, nobody.pw_uid, nobody.pw_gid)
            self._as_user |= {"user": nobody.pw_uid, "group": nobody.pw_gid}

    def __enter__(self) -> Self:
        command = ["initdb", "-D", self._data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N"]
        if self._primary:
            command = ["pg_basebackup", "-D", self._data, "-d", self._primary.url, "-Nc", "fast"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._as_user)
        if self._primary:
            self.follow(self._primary)
        return self.start()

    def follow(self, primary: Postgres) -> None:
        """Makes it a standby from its next start."""
        subprocess.run(["touch", "standby.signal"], check=True, **self._as_user)
        self._settings["primary_conninfo"] = primary.url

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self._data)

    def start(self) -> Self:
        flags = [f"--{name}={value}" for name, value in self._settings.items()]
        with self.log_path.open("ab") as log:
            self._process = subprocess.Popen(
                ["postgres", "-D", self._data, *flags], stdout=log, stderr=log, **self._as_user
            )
        deadline = time.monotonic() + START_TIMEOUT_S
        while subprocess.run(["pg_isready", "-q", "-d", self.url]).returncode != 0:
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.crash()
                raise RuntimeError(f"PostgreSQL did not start:\n{self.log_path.read_text()}")
            time.sleep(0.05)
        return self

    def stop(self) -> None:
        """Cuts off its clients and shuts down cleanly."""
        self._end(signal.SIGINT)

    def crash(self) -> None:
        """Ends it without a checkpoint, so that the next start recovers from the log."""
        self._end(signal.SIGQUIT)

    def _end(self, number: signal.Signals) -> None:
        if self._process is not None:
            self._process.send_signal(number)
            self._process.wait()
            self._process = None

    def sql(self, text: str) -> str:
        return run_sql(self.url, text)
