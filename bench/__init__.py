"""Benchmarks: ./dev bench NAME runs main(argv) of the module NAME."""
