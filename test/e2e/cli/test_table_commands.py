"""The commands that define and show tables, checked with PyIceberg."""

import json
import re

import pytest

from harness.audit import local_path
from harness.waiting import wait_until

TABLE = "db.t"


def as_json(server, *arguments):
    return json.loads(server.cli(*arguments, "--json").stdout)


def refusal(server, *arguments):
    done = server.cli(*arguments, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr


def ids(server, **scan):
    return sorted(server.read(TABLE, **scan)["id"].to_pylist())


def commit(server, row_id):
    return server.post_rows(TABLE, [{"id": row_id}], wait="visible")["snapshot-id"]


def partitioning(table):
    name_of = table.schema().find_column_name
    return [f"{field.transform}({name_of(field.source_id)})" for field in table.spec().fields]


def test_create(server, catalog):
    server.cli(
        *("create", "a.b.t", "id long, geo struct<lat double>, at timestamptz not null"),
        *("price decimal(9, 2)", "--partition-by", "day(at), bucket(8, id)", "--key", "id"),
        *("--sort-by", "geo.lat desc", "--property", "comment=a=b, c"),
    )
    table = catalog.load_table("a.b.t")
    columns = [(f.name, f.required) for f in table.schema().fields]
    assert columns == [("id", True), ("geo", False), ("at", True), ("price", False)]
    assert str(table.schema().find_type("price")) == "decimal(9, 2)"
    assert table.schema().identifier_field_names() == {"id"}
    assert partitioning(table) == ["day(at)", "bucket[8](id)"]
    (order,) = table.sort_order().fields
    assert table.schema().find_column_name(order.source_id) == "geo.lat"
    assert order.direction.value == "desc"
    assert table.properties["comment"] == "a=b, c"

    assert "already exists" in refusal(server, "create", "a.b.t", "id long")
    assert "no column 'x'" in refusal(server, "create", "c.t", "id long", "--partition-by", "x")
    assert catalog.list_namespaces() == [("a",)]


def test_set_changes_properties(server, catalog):
    server.cli("create", TABLE, "id long", "--property", "old=1")
    server.cli("set", TABLE, "lakegate.publish.interval=10s", "format-version=3", "--unset", "old")
    assert server.describe(TABLE)["format-version"] == 3
    properties = server.describe(TABLE)["properties"]
    assert (properties["lakegate.publish.interval"], properties.get("old")) == ("10s", None)

    assert "soon" in refusal(server, "set", TABLE, "lakegate.publish.interval=soon")
    assert "intervall" in refusal(server, "set", TABLE, "lakegate.publish.intervall=1s")
    assert "not set" in refusal(server, "set", TABLE, "--unset", "old")
    assert "nothing to change" in refusal(server, "set", TABLE)


def test_set_changes_columns_in_one_commit(server):
    server.cli("create", TABLE, "id int, code int, gone string, must string not null")
    server.post_rows(TABLE, [{"id": 1, "code": 7, "gone": "x", "must": "y"}])
    server.cli(
        *("set", TABLE, "--widen-column", "id long", "--drop-column", "gone"),
        *("--rename-column", "code=old_code", "--add-column", "code string"),
        *("--make-optional", "must"),
    )
    server.post_rows(TABLE, [{"id": 2**40, "code": "x7"}])
    assert server.read(TABLE).sort_by("id").to_pylist() == [
        {"id": 1, "old_code": 7, "must": "y", "code": None},
        {"id": 2**40, "old_code": None, "must": None, "code": "x7"},
    ]
    assert "from long to int" in refusal(server, "set", TABLE, "--widen-column", "id int")
    assert "would not fit" in refusal(server, "set", TABLE, "--add-column", "n int not null")


@pytest.mark.parametrize("version", [1, 2])
def test_set_changes_partitioning_and_order(server, catalog, version):
    server.cli("create", TABLE, "id long", "--property", f"format-version={version}")
    for row_id, terms in enumerate(["id", "truncate(10, id)", "id", ""]):
        server.cli("set", TABLE, "--partition-by", terms, "--sort-by", terms)
        commit(server, row_id)
        table = catalog.load_table(TABLE)
        live = [term for term in partitioning(table) if not term.startswith("void")]
        assert live == {"id": ["identity(id)"], "": []}.get(terms, ["truncate[10](id)"])
        assert len(table.sort_order().fields) == len(live)
    assert ids(server) == [0, 1, 2, 3]


def test_tables_prints_names_that_other_commands_take(server):
    assert as_json(server, "tables") == []
    names = ["a.b.inner", "a.t", "`x.y`.`50% a+b/é`"]
    for name in names:
        server.cli("create", name, "id long")
    listed = server.cli("tables").stdout.splitlines()
    assert len(listed) == 3
    assert {as_json(server, "describe", n)["uuid"] for n in listed} == {
        server.describe(n)["uuid"] for n in names
    }
    assert as_json(server, "tables", "a") == ["a.t", "a.b.inner"]
    assert "does not exist" in refusal(server, "tables", "nowhere")


def test_describe_escapes_what_others_wrote(server, catalog):
    server.cli("create", TABLE, "id long, `\x1b[31mred\x9b` string")
    server.post_rows(TABLE, [{"id": n} for n in range(1200)], wait="visible")
    catalog.load_table(TABLE).transaction().set_properties(note="a\nb").commit_transaction()

    printed = server.cli("describe", TABLE).stdout
    assert re.search(r"Published +1,200 rows, .* in 1 data file", printed)
    assert re.search(r"\\x1b\[31mred\\x.* string", printed)
    assert re.search(r"note +a\\x0ab", printed)
    raw = server.cli("describe", TABLE, "--json").stdout
    assert (printed + raw).replace("\n", "").isprintable()
    assert json.loads(raw)["columns"][1]["name"] == "\x1b[31mred\x9b"
    assert "does not exist" in refusal(server, "describe", "db.missing")


def test_history_tag_and_rollback(server, catalog):
    first, second = commit(server, 1), commit(server, 2)
    server.cli("tag", TABLE, "one", str(first), "--retain", "7d")
    assert as_json(server, "tag", TABLE, "two")["snapshot-id"] == second
    assert catalog.load_table(TABLE).refs()["one"].max_ref_age_ms == 7 * 24 * 3600 * 1000
    history = [(entry["snapshot-id"], entry["refs"]) for entry in as_json(server, "history", TABLE)]
    assert history == [(first, ["one"]), (second, ["main", "two"])]
    assert re.search(
        rf"{second} .*Z +append +1 +\S +2 +lakegate +main, two", server.cli("history", TABLE).stdout
    )

    server.post_rows(TABLE, [{"id": 3}])
    undo = as_json(server, "rollback", TABLE, "one")["previous-snapshot-id"]
    assert ids(server) == [1]
    server.cli("rollback", TABLE, str(undo))
    assert ids(server) == [1, 2, 3]

    assert "exists" in refusal(server, "tag", TABLE, "one")
    assert "is a branch" in refusal(server, "tag", TABLE, "main", "--delete")
    assert "snapshot 42 has expired or never existed" in refusal(server, "rollback", TABLE, "42")
    server.cli("tag", TABLE, "one", "--delete")
    assert set(catalog.load_table(TABLE).refs()) == {"main", "two"}


def test_replay_publishes_a_batch_that_was_set_aside(server):
    server.post_rows(TABLE, [{"id": 1}])
    server.kill()
    (staged,) = server.warehouse.rglob("_staging/*")
    content = staged.read_bytes()
    staged.write_bytes(content[: len(content) // 2])
    server.start()
    commit(server, 2)

    assert ids(server) == [2]
    assert re.search(r"lakegate replay\n +ticket \d+ +1 row", server.cli("describe", TABLE).stdout)
    assert "set aside again" in refusal(server, "replay", TABLE)
    staged.write_bytes(content)
    assert server.cli("replay", TABLE).stdout == "Published 1 batch of db.t\n"
    assert as_json(server, "replay", TABLE) == {"batches": 0}
    assert ids(server) == [1, 2]


def test_drop_keeps_files_and_purge_deletes_them(server, catalog):
    folders = {}
    for name in ("db.kept", "db.purged"):
        server.cli("create", name, "id long", "--property", "lakegate.files.delete-after=0s")
        server.post_rows(name, [{"id": 1}], wait="visible")
        folders[name] = local_path(server.describe(name)["location"])
    server.cli("drop", "db.kept")
    server.cli("drop", "db.purged", "--purge", "--now")

    assert catalog.list_tables("db") == []
    wait_until(lambda: not list(folders["db.purged"].rglob("*.parquet")))
    assert list(folders["db.kept"].rglob("*.parquet"))
    assert "does not exist" in refusal(server, "drop", "db.kept")


@pytest.mark.parametrize(
    ("retain", "flags", "notice"),
    [
        ("7d", [], r"Its files stay\.\nTo undo this within 7d: lakegate undrop db.t\n"),
        ("2h", ["--purge"], r"Its files will be deleted in 2h\. .*\nTo undo this within 2h.*\n"),
        ("0", ["--purge"], r"Its files are being deleted\.\n"),
        ("7d", ["--purge", "--now"], r"Its files are being deleted\.\n"),
    ],
)
def test_drop_says_when_the_files_go(server, retain, flags, notice):
    server.cli("create", TABLE, "id long", "--property", f"lakegate.history.retain={retain}")
    printed = server.cli("drop", TABLE, *flags).stderr
    assert re.fullmatch(notice, printed)
    assert (server.cli("undrop", TABLE, check=False).returncode == 0) == ("undo" in printed)


def test_a_rule_that_the_table_cannot_follow_gets_a_warning(server):
    columns, max_age = "at timestamptz, fine timestamptz_ns", "lakegate.partitions.max-age=30d"
    made = server.cli(
        "create", TABLE, columns, "--property=format-version=3", "--property", max_age
    )
    assert "not partitioned by time" in made.stderr
    assert server.cli("set", TABLE, max_age, "--partition-by", "day(at)").stderr == ""

    mirror = ("set", TABLE, "lakegate.mirrors=delta")
    assert re.search('delta mirror cannot show.*"fine"', server.cli(*mirror).stderr)
    assert server.cli(*mirror, "--drop-column", "fine").stderr == ""


def test_text_in_a_number_column_is_answered_with_a_command_that_helps(server):
    server.cli("create", TABLE, "status long")
    advice = re.search("`lakegate (.*)`", server.post(TABLE, '{"status": "OK"}').message)[1]
    server.cli(*advice.replace("TABLE", TABLE).replace("NAME", "status").split())
    server.post_rows(TABLE, [{"status": "OK"}])
    assert server.read(TABLE).to_pylist() == [{"status": "OK"}]


def test_a_refusal_and_a_dead_letter_say_that_the_table_has_too_many_columns(server):
    # Such a table rescues no value.
    server.cli(
        "create", TABLE, "id long", "--key=id", "--property=lakegate.merge.engine=partial-update"
    )
    body = json.dumps([{"id": n, f"job-{n}": 1} for n in range(1100)])
    assert "too many columns" in server.post(TABLE, body).message
    server.post(TABLE, body, query={"on-error": "dead-letter"}).ok()
    assert "too many columns" in server.cli("dead-letters", TABLE).stdout


def test_an_import_of_the_servers_own_table_says_that_its_files_are_kept(server, catalog):
    commit(server, 1)
    source = catalog.load_table(TABLE).metadata_location
    assert "This server keeps them" in server.cli("import", "db.copy", source).stdout


def test_a_stopped_server_is_reported_at_once(server):
    server.stop()
    assert f"cannot reach {server.url}" in refusal(server, "tables")
