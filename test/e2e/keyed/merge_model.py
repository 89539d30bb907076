"""The rules of docs/reference/keyed-tables.md on dictionaries, and random changes to try."""

import operator
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

Row = dict[str, Any]

COMBINE: dict[str, Callable[[Any, Any], Any]] = {
    "first_non_null_value": lambda earlier, _: earlier,
    "last_non_null_value": lambda _, later: later,
    "sum": operator.add,
    "product": operator.mul,
    "min": min,
    "max": max,
    "listagg": lambda earlier, later: f"{earlier},{later}",
    "bool_and": operator.and_,
    "bool_or": operator.or_,
}

# By type. Numbers are exact in binary, so that the order of additions does not show.
VALUES: dict[str, list[Any]] = {
    "long": list(range(-5, 20)),
    "int": [-3, 0, 7, 100],
    "double": [-1.0, 0.5, 1.0, 2.0],
    "decimal(9, 2)": [Decimal("-1.25"), Decimal("0.01"), Decimal("19.99")],
    "string": ["", "a", "b", "é", "long " * 10],
    "boolean": [True, True, False],
    "list<long>": [[], [1], [2, 3]],
}


def combine(function: str, earlier: Any, later: Any) -> Any:
    if function in ("first_value", "last_value"):
        return earlier if function == "first_value" else later
    if earlier is None or later is None:
        return later if earlier is None else earlier
    return COMBINE[function](earlier, later)


@dataclass(frozen=True)
class Design:
    """A table with the columns `id`, `zone`, `part` and `seq`, and `columns`."""

    engine: str
    columns: dict[str, str]
    has_sequence: bool = True
    functions: dict[str, str] = field(default_factory=dict)
    # From a group's sequence column to its members.
    groups: dict[str, list[str]] = field(default_factory=dict)

    @property
    def types(self) -> dict[str, str]:
        return {"id": "long", "zone": "string", "part": "int", "seq": "long", **self.columns}

    @property
    def combines(self) -> bool:
        return self.engine in ("partial-update", "aggregation")

    def properties(self) -> dict[str, str]:
        ours = {"engine": self.engine, "on-delete": "delete"}
        ours |= {"sequence-field": "seq"} if self.has_sequence else {}
        ours |= {f"aggregate.{name}": function for name, function in self.functions.items()}
        ours |= {f"sequence-group.{name}": ",".join(them) for name, them in self.groups.items()}
        return {f"lakegate.merge.{key}": value for key, value in ours.items()}

    def group_of(self, name: str) -> str | None:
        return next((by for by, members in self.groups.items() if name in (by, *members)), None)

    def function_of(self, name: str) -> str:
        replaces = not self.combines or self.group_of(name)
        return self.functions.get(name, "last_value" if replaces else "last_non_null_value")


PLAIN = {"name": "string", "tags": "list<long>", "price": "decimal(9, 2)"}
AGGREGATES = {
    "total": ("long", "sum"),
    "money": ("decimal(9, 2)", "sum"),
    "factor": ("double", "product"),
    "low": ("int", "min"),
    "high": ("string", "max"),
    "oldest": ("string", "first_value"),
    "newest": ("list<long>", "last_value"),
    "oldest_set": ("long", "first_non_null_value"),
    "newest_set": ("string", "last_non_null_value"),
    "words": ("string", "listagg"),
    "always": ("boolean", "bool_and"),
    "ever": ("boolean", "bool_or"),
}
DESIGNS = {
    "deduplicate": Design("deduplicate", PLAIN),
    "deduplicate-by-arrival": Design("deduplicate", PLAIN, has_sequence=False),
    "first-row": Design("first-row", PLAIN, has_sequence=False),
    "partial-update": Design(
        "partial-update",
        {**PLAIN, "g1": "long", "a": "string", "total": "long", "g2": "int", "words": "string"},
        functions={"total": "sum", "words": "listagg"},
        groups={"g1": ["a", "total"], "g2": ["words", "tags"]},
    ),
    "aggregation": Design(
        "aggregation",
        {name: kind for name, (kind, _) in AGGREGATES.items()},
        functions={name: function for name, (_, function) in AGGREGATES.items()},
    ),
}


@dataclass
class Model:
    design: Design
    key: tuple[str, ...]
    rows: dict[tuple[Any, ...], Row] = field(default_factory=dict)
    # The highest sequence with which each key was deleted.
    floors: dict[tuple[Any, ...], int] = field(default_factory=dict)

    def key_of(self, row: Row) -> tuple[Any, ...]:
        return tuple(row[name] for name in self.key)

    def sequence_of(self, row: Row) -> Any:
        return row.get("seq") if self.design.has_sequence else 0

    def apply(self, change: Row) -> None:
        key, design = self.key_of(change), self.design
        old, sequence = self.rows.get(key), self.sequence_of(change)
        if sequence is None:
            sequence = self.sequence_of(old) if old else -1
        late = old is not None and sequence < self.sequence_of(old)
        kind = change.get("_change")
        if kind == "-D" or (kind == "-U" and not design.combines):
            self.floors[key] = max(self.floors.get(key, -1), sequence)
            if not late:
                self.rows.pop(key, None)
            return
        if (design.combines or old is None) and sequence < self.floors.get(key, -1):
            return
        if old is None or design.combines or not (late or design.engine == "first-row"):
            self.rows[key] = {name: self.merged(name, old, change, late) for name in design.types}

    def merged(self, name: str, old: Row | None, change: Row, late: bool) -> Any:
        kept, value = (old or {}).get(name), change.get(name)
        first, group = old is None, self.design.group_of(name)
        if group:
            before = (old or {}).get(group)
            if change.get(group) is None:
                return kept
            first, late = before is None, before is not None and change[group] < before
        if name in change.get("_unchanged", []):
            return kept
        function = self.design.function_of(name)
        if change.get("_change") == "-U" and name not in (*self.key, "seq", group):
            if not group and self.design.engine == "partial-update":
                return kept
            return retracted(function, kept, value, late)
        if first and function == "first_value":
            return value
        return combine(function, value, kept) if late else combine(function, kept, value)


def retracted(function: str, kept: Any, value: Any, late: bool) -> Any:
    if function == "last_value" or (function == "last_non_null_value" and value is not None):
        return kept if late else None
    if value is None:
        return kept
    if function == "sum":
        return (kept or 0) - value
    return None if kept is None else kept / value


def random_row(rng: random.Random, design: Design, keys: int, clock: int) -> Row:
    """Its sequence is near `clock`, so that rows come out of order and sometimes tie."""
    row = {"id": rng.randrange(keys), "zone": rng.choice(["eu", "us-east-1"])}
    row |= {"part": rng.randrange(3), "seq": max(0, clock + rng.randint(-12, 3))}
    for name, kind in design.columns.items():
        row[name] = rng.choice(VALUES[kind]) if rng.random() < 0.7 else None
    return row


def random_change(rng: random.Random, design: Design, keys: int, clock: int) -> Row:
    row, choice = random_row(rng, design, keys, clock), rng.random()
    if choice < 0.03:
        return {"id": row["id"], "zone": row["zone"], "_change": "-D"}
    if choice < 0.15:
        return {**row, "_change": "-D"}
    if choice < 0.25:
        retractable = ("sum", "product", "last_value", "last_non_null_value")
        kept = {name: v for name, v in row.items() if design.function_of(name) in retractable}
        return {**kept, "_change": "-U"}
    if choice < 0.35:
        return {
            **row,
            "_unchanged": [rng.choice([c for c in design.columns if c not in design.groups])],
        }
    return {**row, "_change": rng.choice(["+I", "+U", None])}
