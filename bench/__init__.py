"""Benchmarks: ./dev bench NAME runs main(argv) of the module NAME."""

import sqlite3  # noqa: F401  Before pyarrow, which loads a C++ runtime too old for it.
