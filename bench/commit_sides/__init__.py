"""The writers that bench/commits.py compares. Each runs one Cell and returns a Run."""
