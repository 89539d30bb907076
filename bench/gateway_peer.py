"""The gateway's peer: PyIceberg writers that append to one table of a SQLite catalog."""

import logging
import multiprocessing
import random
import time
from multiprocessing.sharedctypes import Synchronized
from multiprocessing.synchronize import Barrier
from pathlib import Path

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.io import OutputStream
from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO
from sqlalchemy.exc import OperationalError

TABLE = "bench.logs"
START_TIMEOUT_S = 180
# PyIceberg's own exponential backoff, which keeps the data file, set never to give up.
RETRY = {"commit.retry.num-retries": "100000"}


class DelayedFileIO(PyArrowFileIO):
    """Adds to each write what --storage-write-delay adds to the server's."""

    def new_output(self, location: str) -> PyArrowFile:
        file = super().new_output(location)
        create = file.create

        def create_late(overwrite: bool = False) -> OutputStream:
            time.sleep(int(self.properties["write-delay-ms"]) / 1000)
            return create(overwrite)

        file.create = create_late  # type: ignore[method-assign]
        return file


def open_catalog(folder: Path, delay_ms: int) -> SqlCatalog:
    properties = {
        "uri": f"sqlite:///{folder}/catalog.db",
        "warehouse": f"file://{folder}",
        "py-io-impl": f"{__name__}.DelayedFileIO",
        "write-delay-ms": str(delay_ms),
    }
    return SqlCatalog("peer", **properties)


def append_forever(
    folder: Path, delay_ms: int, rows: pa.Table, ready: Barrier, landed: "Synchronized[int]"
) -> None:
    logging.getLogger("pyiceberg").setLevel(logging.ERROR)  # It warns at every retry.
    catalog = open_catalog(folder, delay_ms)
    ready.wait(START_TIMEOUT_S)
    while True:
        try:
            catalog.load_table(TABLE).append(rows)
        except (CommitFailedException, OperationalError):  # The latter if SQLite stays locked.
            time.sleep(random.uniform(0.05, 0.2))
            continue
        with landed.get_lock():
            landed.value += 1


def batches_per_second(
    folder: Path, rows: pa.Table, writers: int, delay_ms: int, seconds: float
) -> float:
    """How often `rows` lands. Starting the writers is not counted."""
    folder.mkdir()
    catalog = open_catalog(folder, 0)
    catalog.create_namespace("bench")
    catalog.create_table(TABLE, rows.schema, properties=RETRY)

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    ready, landed = context.Barrier(writers + 1), context.Value("q", 0)
    arguments = (folder, delay_ms, rows, ready, landed)
    processes = [context.Process(target=append_forever, args=arguments) for _ in range(writers)]
    try:
        for process in processes:
            process.start()
        ready.wait(START_TIMEOUT_S)
        time.sleep(seconds)
        batches = int(landed.value)
        if batches == 0 or not all(process.is_alive() for process in processes):
            raise RuntimeError(f"a PyIceberg writer failed, or {seconds} s is too short")
        return batches / seconds
    finally:
        for process in processes:
            if process.pid is not None:
                process.kill()
                process.join()
