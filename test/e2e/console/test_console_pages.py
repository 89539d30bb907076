"""The console in Firefox, against the real server."""

import re

import pyarrow as pa
import pytest
from pyiceberg.exceptions import CommitFailedException

from harness.browser import expect
from harness.console import ADMIN, QUOTED_MARKUP, button, open_tab, page_of, start_guarded
from harness.kafka import PASSWORD, USER, Kafka
from harness.server import ndjson, table_path


def cells(page, column):
    return page.get_by_role("table", name="Rows").locator(f"td:nth-child({column})")


def tab_to(page, locator):
    """Tabs towards it until it has the focus. Past the page's end, the browser would take that."""
    expect(locator).to_be_visible()
    for _ in range(40):
        if locator.evaluate("element => element === document.activeElement"):
            return
        is_behind = locator.evaluate(
            "element => document.activeElement.compareDocumentPosition(element)"
            " & Node.DOCUMENT_POSITION_PRECEDING"
        )
        page.keyboard.press("Shift+Tab" if is_behind else "Tab")
    raise AssertionError(f"the keyboard does not reach {locator}")


def test_markup_stays_text_and_long_numbers_stay_exact(server, visit):
    space, name = "<b>d/b & #?%", f"a.b{QUOTED_MARKUP}"
    table = f"{space}.`{name}`"
    ids = [2**63 - 1, -(2**53) - 1]
    server.post_rows(table, [{"id": ids[0], QUOTED_MARKUP: QUOTED_MARKUP}], wait="visible")
    first = str(server.describe(table)["current-snapshot-id"])
    body = ndjson([{"id": ids[1], "__proto__": {"n": ids[0]}}, {"id": 1, "_change": QUOTED_MARKUP}])
    query = {"on-error": "dead-letter", "wait": "visible"}
    server.post(table, body, headers={"User-Agent": QUOTED_MARKUP}, query=query).ok()
    server.cli("set", table, f"note={QUOTED_MARKUP}")

    page = visit(server)
    page.get_by_role("table", name="Tables").get_by_role("link", name=table, exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(table)
    for tab, where in [
        ("Health", page.get_by_role("table", name="Writers")),
        ("Schema", page.get_by_role("table", name="Columns")),
        ("Dead letters", page.get_by_role("table", name="Dead letters")),
        ("Data", page.get_by_role("table", name="Rows")),
    ]:
        open_tab(page, tab)
        expect(where).to_contain_text(QUOTED_MARKUP)
        expect(page.locator("main img")).to_have_count(0)
    assert sorted(cells(page, 1).all_inner_texts()) == sorted(map(str, ids))
    expect(page.get_by_role("table", name="Rows")).to_contain_text(f'{{"n": {ids[0]}}}')

    open_tab(page, "History")
    page.get_by_role("row").filter(has_text=first).get_by_role("link", name="View rows").click()
    expect(cells(page, 1)).to_have_text([str(ids[0])])
    expect(page.get_by_role("columnheader")).to_have_count(2)
    page.get_by_label("Version").select_option(label="At a time…")
    page.get_by_label("Time (UTC)").fill("2001-01-01T00:00")
    page.get_by_role("button", name="Run").click()
    expect(page.locator("main")).to_contain_text("no snapshot that old")

    open_tab(page, "Connect")
    page.get_by_role("button", name="Copy the snippet").click()
    expect(page.get_by_text("Copied.")).to_be_visible()
    scope = {}
    exec(page.evaluate("navigator.clipboard.readText()"), scope)
    assert scope["table"].name() == (space, name)


def test_the_overview_leads_to_the_table_in_trouble(server, visit):
    server.post_rows("db.calm", [{"id": 1}])
    properties = [
        "lakegate.snapshots.max=1",
        "lakegate.commit.rebase=off",
        "commit.retry.num-retries=0",
    ]
    server.cli("create", "db.hot", "id long", *(f"--property={each}" for each in properties))
    stale = server.catalog().load_table("db.hot")
    for number in range(3):
        server.post_rows("db.hot", [{"id": number}], wait="visible")
    with pytest.raises(CommitFailedException):
        stale.append(pa.table({"id": [9]}))
    [refusal] = server.call("GET", table_path("db.hot", "/activity"))["conflicts"]

    page = visit(server)
    alerts = page.get_by_role("region", name="Active alerts")
    expect(alerts).to_contain_text("lakegate.snapshots.max")
    expect(page.get_by_role("row").nth(1)).to_contain_text("db.hotWarning")
    expect(page.locator(".tile canvas")).to_have_count(8)
    alerts.get_by_role("link", name="db.hot").click()
    page.get_by_role("region", name="Recent conflicts").locator("summary").click()
    reason = page.get_by_role("paragraph").filter(has_text=refusal["reason"])
    expect(reason).to_be_visible()

    server.kill()
    expect(page.get_by_role("alert").first).to_contain_text("The server cannot be reached")
    expect(reason).to_be_visible()
    server.start()
    expect(page.get_by_role("alert")).to_have_count(0)
    page.goto(f"{server.url}/{page_of('db.gone')}")
    expect(page.get_by_role("heading", name="Not found")).to_be_visible()


def test_a_dropped_file_makes_a_table(server, visit):
    page = visit(server)
    expect(page.get_by_text("No tables yet")).to_be_visible()

    def drop(text):
        files = page.evaluate_handle(
            """text => {
                const transfer = new DataTransfer();
                transfer.items.add(new File([text], "Sales 2026.csv"));
                return transfer;
            }""",
            text,
        )
        page.dispatch_event("body", "drop", {"dataTransfer": files})

    drop("id,city\n1,Oslo\n2,Lima\n")
    button(page, "Upload").click()
    expect(cells(page, 2)).to_have_text(["Oslo", "Lima"])

    server.cli("set", "uploads.sales_2026", "lakegate.schema.evolution=strict")
    drop("id,city\n3,NA\nfour,Kyiv\n")
    expect(page.get_by_role("alert")).to_contain_text("four")
    page.get_by_label("Keep bad rows").check()
    page.get_by_text("How the file is read").click()
    page.get_by_label("Text of an empty cell").fill("NA")
    button(page, "Upload").click()
    expect(cells(page, 2)).to_have_count(3)
    assert {"id": 3, "city": None} in server.read("uploads.sales_2026").to_pylist()


def test_an_upload_whose_reply_was_lost_lands_once(server, visit, tmp_path):
    file = tmp_path / "t.csv"
    file.write_text("id\n1\n")
    page = visit(server)

    def upload():
        page.get_by_role("button", name="Upload a file").click()
        page.locator("input[type=file]").set_input_files(file)
        button(page, "Upload").click()

    def lose_reply(route):
        key = {"Idempotency-Key": route.request.headers["idempotency-key"]}
        server.post("uploads.t", file.read_text(), headers=key | {"Content-Type": "text/csv"}).ok()
        route.abort()

    page.route("**/rows?wait=visible", lose_reply, times=1)
    upload()
    expect(page.get_by_role("alert")).to_contain_text("The connection was lost")
    page.reload()
    upload()
    expect(page.get_by_text("An earlier try added 1 row")).to_contain_text("were not applied")
    assert server.read("uploads.t").num_rows == 1

    page.get_by_role("link", name="Overview").click()
    upload()
    expect(cells(page, 1)).to_have_count(2)


def test_a_node_without_its_database_does_not_look_healthy(server, visit):
    blind = server.call("GET", "/api/v1/overview")
    blind["history"] = {name: [None] for name in blind["history"]} | {"time-ms": [blind["time-ms"]]}
    blind["state-readable"] = False
    page = visit(server)
    page.route("**/api/v1/overview*", lambda route: route.fulfill(json=blind))
    expect(page.get_by_text("The tables cannot be listed")).to_be_visible()
    expect(page.get_by_text("No active alerts")).to_have_count(0)


def test_compaction_and_lifecycle_rules_by_keyboard_alone(server, visit):
    server.cli("create", "db.events", "ts timestamp", "--partition-by=day(ts)")
    for day in (1, 2, 2):
        server.post_rows("db.events", [{"ts": f"2020-01-0{day}T12:00:00"}], wait="visible")
    page = visit(server)
    expect(page.get_by_role("table", name="Tables")).to_be_visible()

    def press(role, name):
        tab_to(page, page.get_by_role(role, name=name, exact=True))
        page.keyboard.press("Enter")

    page.keyboard.press("/")
    expect(page.get_by_role("combobox", name="Table")).to_be_focused()
    page.keyboard.type("even")
    page.keyboard.press("Enter")
    press("link", "Files")
    expect(page.get_by_role("table", name="Partitions")).to_contain_text("ts_day=2020-01-02")
    press("link", "Maintenance")
    press("button", "Run compact")
    press("button", "Run now")
    expect(page.get_by_role("table", name="Jobs")).to_contain_text("CompactDone")
    # The lists have been refreshed since.
    expect(button(page, "Run compact")).to_be_focused()
    assert server.describe("db.events")["data-files"] == 2

    page.keyboard.press("Control+k")
    expect(page.get_by_role("combobox", name="Table")).to_be_focused()
    page.keyboard.press("Escape")
    press("link", "Lifecycle")
    tab_to(page, page.get_by_label("Maximum periods"))
    page.keyboard.type("x")
    expect(page.get_by_role("alert")).to_contain_text("lakegate.partitions.max-count")
    page.keyboard.press("Backspace")
    page.keyboard.type("1")
    expect(page.get_by_role("list", name="Partitions to drop")).to_have_text("ts_day=2020-01-01")
    press("button", "Save rules…")
    expect(page.get_by_role("dialog")).to_contain_text("ts_day=2020-01-01")
    assert "lakegate.partitions.max-count" not in server.describe("db.events")["properties"]
    press("button", "Save and remove")
    expect(page.get_by_text("The rules are saved.")).to_be_visible()
    server.call("POST", table_path("db.events", "/maintenance/expire-partitions?wait=true"))
    assert server.describe("db.events")["rows"] == 2

    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.reload()
    press("button", "Switch theme")
    expect(page.locator("body")).not_to_have_css("background-color", light)


def test_it_shows_only_what_the_token_may_see(start_server, visit, tmp_path):
    server = start_guarded(start_server, tmp_path)
    for table in ("db.open", "db.closed"):
        server.post_rows(table, [{"id": 7}], wait="visible")
    token = server.call("POST", "/api/v1/principals", {"name": "ann"})["token"]
    server.cli("grant", "read", "ann", "db.open")

    page = visit(server, page_of("db.open", "data"))
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("alert")).to_contain_text("does not accept")
    page.keyboard.type(f"{token}\n")
    expect(cells(page, 1)).to_have_text(["7"])
    expect(page.get_by_role("navigation", name="Main")).to_contain_text("db.open")
    expect(page.get_by_text("db.closed")).to_have_count(0)
    expect(page.get_by_role("button", name="Add rows")).to_have_count(0)
    open_tab(page, "Maintenance")
    expect(button(page, "Run compact")).to_be_disabled()
    open_tab(page, "Connect")
    expect(page.locator("pre")).to_contain_text("LAKEGATE_TOKEN")
    assert token not in page.content() + page.url
    for address in (page_of("db.closed"), "#/sources"):
        page.goto(f"{server.url}/{address}")
        expect(page.get_by_role("heading", name="You do not have access")).to_be_visible()

    server.call("DELETE", "/api/v1/principals/ann")
    expect(page.get_by_text("Your token is no longer accepted")).to_be_visible()
    page.keyboard.type(f"{ADMIN}\n")
    expect(page.get_by_text("No sources yet")).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0


@pytest.mark.slow
def test_a_kafka_source_is_added_paused_and_removed(server, visit, tmp_path_factory):
    with Kafka(tmp_path_factory.mktemp("kafka")) as kafka:
        topic = kafka.create_topic()
        kafka.produce(topic, [{"id": 1}, {"id": 2}])
        page = visit(server, "#/sources")
        page.get_by_role("button", name="Add a Kafka source").click()
        page.get_by_label("Security").select_option(label="SASL over TLS")
        for label, text in {
            "Name": "bad name",
            "Into table": "web.clicks",
            "Brokers": kafka.secure_brokers,
            "Topics": topic,
            "User": USER,
            "Password": PASSWORD,
            "Certificate authority": kafka.certificate.read_text(),
        }.items():
            page.get_by_label(label, exact=True).fill(text)
        page.get_by_role("button", name="Add source").click()
        expect(page.get_by_role("alert")).to_contain_text("a name is up to")
        page.get_by_label("Name", exact=True).fill("clicks")
        page.get_by_role("button", name="Add source").click()

        source = page.get_by_role("region", name="Source clicks")
        expect(source).to_contain_text(re.compile("Running.*Rows2"))
        source.get_by_role("button", name="Pause").click()
        expect(source).to_contain_text("Paused")
        kafka.produce(topic, [{"id": 3}])
        expect(source).to_contain_text("Lag1")
        source.get_by_role("button", name="Resume").click()
        expect(source).to_contain_text("Rows3")
        source.get_by_role("button", name="Remove…").click()
        button(page, "Remove").click()
        expect(page.get_by_text("No sources yet")).to_be_visible()
        assert server.read("web.clicks").num_rows == 3


@pytest.mark.slow
def test_tables_beyond_the_overview_are_found(server, visit, tmp_path):
    for number in range(205):
        server.post_rows(f"db.deep.t{number}", [{"id": number}])
    listed = {table["name"] for table in server.call("GET", "/api/v1/overview")["tables"]}
    left_out = max({f"db.deep.t{number}" for number in range(205)} - listed)
    page = visit(server, "#/tables")
    expect(page.get_by_text("205 tables")).to_be_visible()
    page.get_by_label("Filter by name").fill(left_out)
    page.get_by_role("main").get_by_role("link", name=left_out, exact=True).click()
    expect(page.get_by_role("table", name="Writers")).to_be_visible()

    page.get_by_role("link", name="Overview").click()
    page.get_by_role("button", name="Upload a file").click()
    file = tmp_path / "t.csv"
    file.write_text("id\n1\n")
    page.locator("input[type=file]").set_input_files(file)
    page.get_by_role("dialog").get_by_label("Table", exact=True).fill(left_out)
    expect(page.get_by_text("This table exists")).to_be_visible()


@pytest.mark.slow
def test_rows_that_were_set_aside_are_replayed(server, visit):
    server.post_rows("db.t", [{"id": 1}])
    [staged] = server.warehouse.rglob("_staging/*")
    content = staged.read_bytes()
    staged.write_bytes(content[: len(content) // 2])
    server.catalog().load_table("db.t")

    page = visit(server, page_of("db.t"))
    expect(page.get_by_role("region", name="Active alerts")).to_contain_text("Critical")
    page.get_by_role("button", name="Replay").click()
    expect(page.get_by_role("alert")).to_contain_text("set aside again")
    staged.write_bytes(content)
    page.get_by_role("button", name="Replay").click()
    expect(page.get_by_text("The rows are published.")).to_be_visible()
    assert server.read("db.t").num_rows == 1
