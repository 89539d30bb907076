"""Names that URLs and file systems treat specially. Java's side is in AwkwardNamesTest.java."""

import lake
import pytest

from harness.audit import local_path
from harness.duck import duckdb_session

NAMES = ["a b", "a+b", "a/b", "50%", "a%20b", "a%2Fb", "a.b", "a?b#c", "Straße 数据 🦆"]


def children(server):
    """PyIceberg 0.12 encodes this parameter twice, and so asks for another namespace."""
    reply = server.request("GET", "/v1/namespaces", query={"parent": "top level\x1fx+y/z"}).ok()
    return sorted(namespace[2] for namespace in reply["namespaces"])


def test_pyiceberg_keeps_every_name_apart(server, catalog):
    catalog.create_namespace(("top level",))
    catalog.create_namespace(("top level", "x+y/z"))
    for number, name in enumerate(NAMES):
        namespace = ("top level", "x+y/z", name)
        catalog.create_namespace(namespace)
        catalog.create_table((*namespace, name), lake.schema()).append(lake.rows(number))

    assert children(server) == sorted(NAMES)
    for number, name in enumerate(NAMES):
        namespace = ("top level", "x+y/z", name)
        assert catalog.list_tables(namespace) == [(*namespace, name)]
        table = catalog.rename_table((*namespace, name), (*namespace, name + name))
        assert lake.ids(table) == [number]
        assert local_path(table.location()).resolve().is_relative_to(server.warehouse)
        catalog.drop_table(table.name())
        catalog.drop_namespace(namespace)
    assert children(server) == []


def test_bare_plus_is_a_space_as_old_java_clients_mean_it(server, catalog):
    tables = {name: lake.create(catalog, name=name) for name in ("a b", "a+b")}

    for spelling, name in [("a+b", "a b"), ("a%20b", "a b"), ("a%2Bb", "a+b")]:
        assert lake.metadata(server, spelling)["table-uuid"] == str(
            tables[name].metadata.table_uuid
        )


@pytest.mark.parametrize("name", NAMES)
def test_duckdb_keeps_every_name_apart(server, catalog, name):
    namespace = ("top level", "x+y", "z%")
    for depth in (1, 2, 3):
        catalog.create_namespace(namespace[:depth])
    for other in set(NAMES) - {name}:
        catalog.create_table((*namespace, other), lake.schema())
    duck = duckdb_session(server.url)
    quoted = f'lake."{".".join(namespace)}"."{name}"'

    duck.execute(f"CREATE TABLE {quoted} AS SELECT 7::BIGINT AS id")

    assert duck.execute(f"FROM {quoted}").fetchall() == [(7,)]
    assert lake.ids(catalog.load_table((*namespace, name))) == [7]
    duck.execute(f"DROP TABLE {quoted}")
    assert {table[3] for table in catalog.list_tables(namespace)} == set(NAMES) - {name}
