"""History, revert, restore and dropped tables."""

import pytest

from harness.browser import expect
from harness.console import ODD_TABLE, QUOTED_MARKUP, button, check_looks, page_of, rows_of
from harness.reading import scan
from harness.server import ndjson, table_path


def values(server, table, column="id"):
    return sorted(scan(server, table)[column].to_pylist())


def publish(server, table, rows):
    return server.post_rows(table, rows, wait="visible")["snapshot-id"]


def test_a_restore_takes_no_row_that_it_did_not_show(server, visit):
    first = publish(server, ODD_TABLE, [{"id": 1}])
    sender = {"Lakegate-Producer": "<b>ann", "Lakegate-Sequence": "1"}
    server.post(ODD_TABLE, ndjson([{"id": 2}, {"id": 3}]), headers=sender).ok()
    page = visit(server, page_of(ODD_TABLE, "snapshots"))
    commits = rows_of(page, "Commits")
    expect(commits.first).to_contain_text("producer <b>ann+23")
    check_looks(page)

    button(commits.filter(has_text=str(first)), "Restore…").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("1 commit, which added 2 rows")
    server.post_rows(ODD_TABLE, [{"id": 4}])
    button(dialog, "Restore").click()
    expect(dialog.get_by_role("alert")).to_contain_text("nothing was done")
    expect(dialog).to_contain_text("2 commits, which added 3 rows")
    assert values(server, ODD_TABLE) == [1, 2, 3, 4]
    check_looks(page)

    button(dialog, "Restore").click()
    expect(page.get_by_text("not in main")).to_have_count(2)
    assert values(server, ODD_TABLE) == [1]
    button(commits.first, "Restore…").click()
    expect(dialog).to_contain_text("No commit is taken back")
    button(dialog, "Restore").click()
    expect(page.get_by_text("not in main")).to_have_count(0)
    expect(page.get_by_text("The table is restored").last).to_be_visible()
    assert values(server, ODD_TABLE) == [1, 2, 3, 4]


def test_a_revert_on_a_keyed_table_shows_the_rows_in_its_way(server, visit):
    server.cli("create", "db.t", "id long not null, v string", "--key=id")
    publish(server, "db.t", [{"id": n, "v": "old"} for n in (1, 2, 3)])
    bad = publish(server, "db.t", [{"id": n, "v": QUOTED_MARKUP} for n in (1, 2, 3)])
    page = visit(server, page_of("db.t", "snapshots"))
    button(rows_of(page, "Commits").filter(has_text=str(bad)), "Revert…").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("Rows to delete3Rows to bring back3")

    for key in (1, 2):
        server.post_rows("db.t", [{"id": key, "v": "new"}])
        button(dialog, "Revert").click()
        expect(dialog).to_contain_text(f"Rows to delete{3 - key}Rows to bring back{3 - key}")
        expect(dialog.get_by_role("alert")).to_contain_text("nothing was done")
    expect(dialog).to_contain_text("<img src=x")
    check_looks(page)
    button(dialog, "Revert").click()
    expect(page.get_by_text("The revert deleted 1 row and brought back 1.")).to_be_visible()
    assert values(server, "db.t", "v") == ["new", "new", "old"]


@pytest.mark.parametrize("action", ["rollback", "revert"])
def test_the_server_refuses_an_undo_on_another_head(server, action):
    first = publish(server, "db.t", [{"id": 1}])
    publish(server, "db.t", [{"id": 2}])

    def undo(**query):
        path = table_path("db.t", f"/{action}")
        return server.request("POST", path, query={"snapshot": str(first), **query})

    def head():
        return str(undo(**{"dry-run": "true"}).ok()["previous-snapshot-id"])

    shown = head()
    server.post_rows("db.t", [{"id": 3}])
    assert undo(**{"if-head": shown}).status == 409
    assert undo(**{"if-head": "main"}).status == 400
    assert values(server, "db.t") == [1, 2, 3]
    undo(**{"if-head": head()}).ok()
    assert values(server, "db.t") == ([1] if action == "rollback" else [2, 3])


def test_history_is_paged_beyond_the_list_of_snapshots(server, visit):
    ids = [publish(server, "db.t", [{"id": n}]) for n in range(104)]
    page = visit(server, page_of("db.t", "snapshots"))
    shown = rows_of(page, "Commits").locator("code")
    expect(shown).to_have_count(100)
    found = shown.all_inner_texts()
    button(page, "Older").click()
    expect(button(page, "Older")).to_be_disabled()
    # A compaction may have committed too.
    found = [int(text) for text in found + shown.all_inner_texts()]
    assert [each for each in found if each in ids] == ids[::-1]


def test_a_dropped_table_comes_back_under_a_free_name(server, visit):
    server.post_rows("db.kept", [{"id": 1}])
    server.post_rows("db.gone", [{"id": 1}])
    server.post_rows(ODD_TABLE, [{"id": 7}])
    server.cli("drop", "db.kept")
    server.cli("drop", "db.gone", "--purge", "--now")
    server.cli("drop", ODD_TABLE, "--purge")
    server.post_rows(ODD_TABLE, [{"id": 8}])

    page = visit(server, "#/dropped")
    dropped = rows_of(page, "Dropped tables")
    expect(dropped).to_contain_text(["Are deleted in 7 days", "Stay at file:"])
    expect(dropped).to_have_count(2)
    check_looks(page)
    button(dropped.filter(has_text=QUOTED_MARKUP), "Bring back…").click()
    button(page, "Bring back").click()
    expect(page.get_by_role("alert")).to_contain_text("another name")
    page.get_by_label("Name", exact=True).fill(" db.back ")
    button(page, "Bring back").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("db.back")
    assert (values(server, "db.back"), values(server, ODD_TABLE)) == ([7], [8])


def test_dropped_tables_are_listed_only_for_their_readers(start_server, tmp_path):
    (tmp_path / "token").write_text("t" * 40)
    server = start_server("--admin-token-file", str(tmp_path / "token"))
    server.token = "t" * 40
    for table in ("open.t", "closed.t"):
        server.post_rows(table, [{"id": 1}])
        server.cli("drop", table)
    token = server.call("POST", "/api/v1/principals", {"name": "ann"})["token"]
    server.cli("grant", "read", "ann", "open.*")
    server.token = token
    listed = server.call("GET", "/api/v1/dropped-tables")["tables"]
    assert [each["table"] for each in listed] == ["open.t"]
