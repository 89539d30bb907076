"""The console does no more than it showed, and says only what is so."""

import re
from datetime import UTC, datetime, timedelta, timezone

from harness.browser import expect
from harness.server import table_path

ADMIN = "admin-token-for-the-console-tests"


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def add_days(server, days):
    first = datetime(2020, 1, 1, tzinfo=UTC)
    server.post_rows("db.t", [{"ts": f"{first + timedelta(day):%FT%T}"} for day in days])


def create_by_day(server, *properties):
    flags = [f"--property={each}" for each in properties]
    server.cli("create", "db.t", "ts timestamp", "--partition-by=day(ts)", *flags)


def test_a_task_removes_no_more_than_it_showed(server, visit):
    create_by_day(server, "lakegate.maintenance=off", "lakegate.partitions.max-count=1")
    add_days(server, [0, 1])
    page = visit(server, "#/tables/db.t/maintenance")
    button(page, "Run expire-partitions").click()
    dropped = page.get_by_role("list", name="Partitions to drop")
    expect(dropped).to_have_text("ts_day=2020-01-01")
    add_days(server, [2])
    button(page, "Run now").click()
    expect(page.get_by_role("alert")).to_contain_text("What would go has changed")
    expect(dropped).to_contain_text("ts_day=2020-01-02")
    assert server.call("GET", table_path("db.t", "/jobs"))["jobs"] == []
    button(page, "Run now").click()
    expect(page.get_by_text("Expire partitions is done")).to_be_visible()
    assert server.read("db.t").num_rows == 1


def test_rules_show_their_cut_off_and_offer_no_false_cancel(server, visit):
    create_by_day(server)
    add_days(server, range(60))
    page = visit(server, "#/tables/db.t/lifecycle")
    page.get_by_label("Maximum periods").fill("1")
    expect(button(page, "Save rules…")).to_be_enabled()
    page.keyboard.press("Enter")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(re.compile("ends at 2020-02-29 00:00:00 UTC.*And 47 more"))
    add_days(server, [60])
    button(page, "Save and remove").click()
    expect(dialog).to_contain_text(re.compile("ends at 2020-03-01.*What would go has changed"))

    held = []
    page.route("**/v1/namespaces/db/tables/t", lambda route: held.append(route), times=1)
    with page.expect_request("**/v1/namespaces/db/tables/t"):
        button(page, "Save and remove").click()
    expect(button(page, "Cancel")).to_be_disabled()
    page.keyboard.press("Escape")
    expect(dialog).to_be_visible()
    while not held:
        page.wait_for_timeout(10)
    held[0].continue_()
    expect(page.get_by_text("The rules are saved.")).to_be_visible()
    server.call("POST", table_path("db.t", "/maintenance/expire-partitions?wait=true"))
    expect(page.get_by_text("These rules remove nothing now")).to_be_visible()


def test_rules_warn_of_a_server_without_maintenance(start_server, visit):
    server = start_server("--maintenance", "off")
    create_by_day(server)
    page = visit(server, "#/tables/db.t/lifecycle")
    expect(page.get_by_text("This server runs with --maintenance off")).to_be_visible()


def test_a_shown_time_leads_to_its_snapshot(server, visit):
    for number in (1, 2):
        server.post_rows("db.t", [{"id": number}], wait="visible")
    page = visit(server, "#/tables/db.t/snapshots")
    shown = page.locator("td.timeline").first.inner_text()
    at = datetime.fromisoformat(f"{shown}Z").astimezone(timezone(timedelta(hours=2)))
    page.goto(f"{server.url}/#/tables/db.t/data?as-of={at.isoformat()}&where=id>0")
    expect(page.get_by_role("table", name="Rows").locator("td")).to_have_count(2)
    assert datetime.fromisoformat(f"{page.get_by_label('Time (UTC)').input_value()}Z") == at
    page.get_by_role("link", name="Schema", exact=True).click()
    page.get_by_role("link", name="Data", exact=True).click()
    expect(page.get_by_label("Filter")).to_have_value("id>0")


def test_a_change_of_grants_is_announced(start_server, visit, tmp_path):
    (tmp_path / "token").write_text(ADMIN)
    server = start_server("--admin-token-file", str(tmp_path / "token"))
    server.token = ADMIN
    server.post_rows("db.t", [{"id": 1}])
    token = server.call("POST", "/api/v1/principals", {"name": "ann"})["token"]
    server.cli("grant", "read", "ann", "db.t")
    page = visit(server, "#/tables/db.t")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("db.t")
    server.cli("grant", "write", "ann", "db.t")
    button(page, "Update this page").click()
    expect(button(page, "Add rows")).to_be_visible()
