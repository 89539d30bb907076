"""DuckDB on a Lakegate server, with extensions from installed packages and none downloaded."""

from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

import duckdb

ICEBERG = ("avro", "httpfs", "iceberg")
DUCKLAKE = ("postgres_scanner", "ducklake")


def _extension_file(name: str) -> str:
    folder = files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
    return str(folder / f"{name}.duckdb_extension")


def duckdb_connection(extensions: Iterable[str] = ICEBERG) -> duckdb.DuckDBPyConnection:
    """A new in-memory database that can, by default, attach a catalog."""
    session = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    for name in extensions:
        session.load_extension(_extension_file(name))
    return session


def install_extensions(home: Path) -> None:
    """Lets a program that has this HOME attach a catalog without a download."""
    session = duckdb.connect(config={"extension_directory": str(home / ".duckdb" / "extensions")})
    for name in ICEBERG:
        session.install_extension(_extension_file(name))


def duckdb_session(url: str) -> duckdb.DuckDBPyConnection:
    """A new in-memory database in which `lake.db.events` names a table of the server at `url`."""
    session = duckdb_connection()
    session.execute(f"ATTACH '' AS lake (TYPE iceberg, ENDPOINT '{url}', AUTHORIZATION_TYPE none)")
    return session
