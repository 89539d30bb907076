"""The console among more tables than an overview lists, and on a cluster."""

import re
from urllib.parse import quote

import pyarrow as pa
import pytest
from pyiceberg.exceptions import CommitFailedException

from harness.browser import expect
from harness.cluster import Cluster
from harness.console import ADMIN, MARKUP, button, check_looks, sign_in, start_guarded
from harness.sqlite_state import open_state
from harness.waiting import wait_until

# More than the server reads at once.
IDLE_TABLES = 12_000


def add_idle_tables(server):
    """Copies of an entry, which is all that a search reads. They are never due for maintenance."""
    server.stop()
    with open_state(server) as state:
        state.execute(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) "
            "INSERT INTO entries (id, namespace, name, is_view, location, metadata_location, "
            "as_registered, look_ms) SELECT i, namespace, printf('a_orders_%05d', i), 0, location, "
            "metadata_location, 0, 1 << 60 FROM n, entries WHERE name = 'orders'",
            [IDLE_TABLES],
        )
    server.start()


def names_in(server, **query):
    page = server.request("GET", "/api/v1/tables", query=query).ok()
    return [table["name"] for table in page["tables"]]


def test_tables_are_searched_and_paged_on_the_server(start_server, visit, tmp_path):
    server = start_guarded(start_server, tmp_path)
    odd = f"a.sales.`É 100%\\ x.{MARKUP}`"
    for table in ("sales.orders", "a.sales.Orders", odd):
        server.cli("create", table, "id long")
    add_idle_tables(server)
    server.post_rows("sales.zebra", [{"id": 1}] * 7)

    names, after = [], ""
    while after is not None:
        found = server.request("GET", "/api/v1/tables", query={"after": after, "limit": 1000}).ok()
        assert (found["count"], found["skipped"]) == (IDLE_TABLES + 4, len(names))
        names += [table["name"] for table in found["tables"]]
        after = found["next"]
    assert names == sorted(set(names)) and len(names) == IDLE_TABLES + 4
    assert names_in(server, match="sales.orders") == ["sales.orders", "a.sales.Orders"]
    assert names_in(server, match="ORDERS", limit=2) == ["a.sales.Orders", "sales.orders"]
    for text in (odd, "s.`É", "%\\", "%"):
        assert names_in(server, match=text) == [odd]
    for bad in ("limit=0", "limit=1001", "after=x", "match=%00", "match=%ff"):
        assert server.request("GET", f"/api/v1/tables?{bad}").status == 400

    page = sign_in(visit(server), ADMIN)
    main = page.get_by_role("main")
    expect(main).to_contain_text("12,004 tables")
    page.get_by_role("link", name="All tables").click()
    expect(main).to_contain_text(MARKUP)
    check_looks(page)
    button(page, "Next").click()
    expect(main).to_contain_text(re.compile("101.200 of 12,004"))
    expect(main.locator("tbody tr").first).to_contain_text(f"{names[100]}Healthy")
    button(page, "Previous").click()
    expect(main).to_contain_text(MARKUP)
    page.get_by_label("Filter by name").fill("ZEBRA")
    expect(main.locator("tbody tr")).to_have_text([re.compile("sales.zebraHealthy.*(ago|now)")])
    page.keyboard.press("Control+k")
    page.keyboard.type("orders")
    expect(page.get_by_role("dialog")).to_contain_text("And 11,990 more")
    page.get_by_role("combobox").fill("sales.orders")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("sales.orders")

    token = server.call("POST", "/api/v1/principals", {"name": "ann"})["token"]
    server.cli("grant", "read", "ann", "sales.a_orders_11999")
    page = sign_in(visit(server), token)
    rows = page.get_by_role("main").locator("tbody tr")
    expect(rows).to_contain_text(["sales.a_orders_11999Healthy"])
    page.goto(f"{server.url}/#/tables?match=orders")
    expect(page.get_by_text("1 matching table")).to_be_visible()
    expect(rows).to_have_count(1)


def test_any_node_gives_the_clusters_figures_and_names_a_silent_node(postgres, visit, tmp_path):
    table = f"db.{MARKUP}"
    with Cluster(tmp_path, postgres.url, "--lease-time", "10m", size=2) as cluster:
        flags = ["--property=lakegate.commit.rebase=off", "--property=commit.retry.num-retries=0"]
        cluster.nodes[0].cli("create", table, "id long", *flags)
        committer = cluster.committer(table)
        [other] = cluster.others(committer)
        wait_until(lambda: other.call("GET", "/api/v1/overview")["history"]["time-ms"])
        stale = committer.catalog().load_table(table)
        committer.post_rows(table, [{"id": 1}] * 500, wait="visible")
        other.post_rows(table, [{"id": 2}] * 7)
        for _ in range(3):
            with pytest.raises(CommitFailedException):
                stale.append(pa.table({"id": [9]}))

        def overview():
            return other.call("GET", "/api/v1/overview?cluster=true")

        assert other.call("GET", "/api/v1/overview")["totals"]["rows"] == 7
        assert overview()["totals"]["rows"] == 507
        wait_until(lambda: any(overview()["history"]["refused-per-second"]))
        assert names_in(other, match="B.<IMG") == [table]

        page = visit(other)
        main = page.get_by_role("main")
        expect(main).to_contain_text("1 active alert · 1 table in trouble · 2 nodes")
        expect(main.locator("tbody tr")).to_contain_text("WarningMost engine commits are refused")
        page.goto(f"{other.url}/#/tables/{quote(table, safe='')}")
        expect(page.locator(".alert")).to_contain_text(f"on {committer.url}")
        expect(main).to_contain_text(re.compile("507 since start.*3 refused"))
        expect(
            page.get_by_role("region", name="Recent conflicts").locator("summary")
        ).to_have_count(3)
        check_looks(page)

        committer.kill()
        silent = f"Node {committer.url} does not answer"
        expect(main).to_contain_text(silent)
        page.get_by_role("link", name="Overview").click()
        expect(main).to_contain_text(re.compile(f"1 of 2 nodes.*{silent}"))
        check_looks(page)
