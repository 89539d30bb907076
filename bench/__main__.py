"""Runs the benchmark that the first argument names."""

import importlib
import re
import sys
from pathlib import Path


def benchmark_names() -> list[str]:
    modules = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    return [path.stem for path in modules if re.search(r"^def main\(", path.read_text(), re.M)]


def run(arguments: list[str]) -> int:
    names = benchmark_names()
    if not arguments or arguments[0] not in names:
        print(f"usage: ./dev bench {{{','.join(names)}}} [--help]", file=sys.stderr)
        return 2
    return importlib.import_module(f"bench.{arguments[0]}").main(arguments[1:]) or 0


if __name__ == "__main__":
    sys.exit(run(sys.argv[1:]))
