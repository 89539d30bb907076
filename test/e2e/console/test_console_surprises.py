"""The console does no more than it showed, and says only what is so."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import partial

from harness.audit import local_path
from harness.browser import Error, expect
from harness.console import ADMIN, button, sign_in, start_guarded
from harness.maintenance import age
from harness.server import table_path
from harness.waiting import wait_until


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
    shown = page.locator("td.timeline").first.inner_text().splitlines()[0]
    at = datetime.fromisoformat(f"{shown}Z").astimezone(timezone(timedelta(hours=2)))
    page.goto(f"{server.url}/#/tables/db.t/data?as-of={at.isoformat()}&where=id>0")
    expect(page.get_by_role("table", name="Rows").locator("td")).to_have_count(2)
    assert datetime.fromisoformat(f"{page.get_by_label('Time (UTC)').input_value()}Z") == at
    page.get_by_role("link", name="Schema", exact=True).click()
    page.get_by_role("link", name="Data", exact=True).click()
    expect(page.get_by_label("Filter")).to_have_value("id>0")


def test_a_change_of_grants_is_announced(start_server, visit, tmp_path):
    server = start_guarded(start_server, tmp_path)
    server.post_rows("db.t", [{"id": 1}])
    token = server.call("POST", "/api/v1/principals", {"name": "ann"})["token"]
    server.cli("grant", "read", "ann", "db.t")
    page = sign_in(visit(server, "#/tables/db.t"), token)
    expect(page.get_by_role("heading", level=1)).to_have_text("db.t")
    server.cli("grant", "write", "ann", "db.t")
    button(page, "Update this page").click()
    expect(button(page, "Add rows")).to_be_visible()


def hold(page, pattern, click):
    """Clicks, and gives a function that lets the request through and waits for the page."""
    held = []
    page.route(pattern, lambda route: held.append(route), times=1)
    click()
    while not held:
        page.wait_for_timeout(10)

    def release():
        # A request that the page has given up cannot go on.
        with suppress(Error):
            held[0].continue_()
        for _ in range(2):
            page.evaluate("() => fetch('api/v1/me').then((reply) => reply.text())")

    return release


def test_toasts_lie_above_dialogs_and_end_with_signing_out(start_server, visit, tmp_path):
    server = start_guarded(start_server, tmp_path)
    server.post_rows("db.t", [{"id": 1}], wait="visible")
    page = sign_in(visit(server, "#/tables/db.t/maintenance"), ADMIN)
    button(page, "Run compact").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    # What was shown last lies on top. A modal dialog hides all else from tests by position.
    shown_last = page.evaluate(
        """async () => {
          const { dialog, toast } = await import(new URL("console/widgets.js", location));
          toast("First.");
          const above = dialog("Above");
          const states = [];
          document.getElementById("toasts").onbeforetoggle = (e) => states.push(e.newState);
          toast("Second.");
          above.close();
          return states;
        }"""
    )
    assert shown_last == ["closed", "open"]

    release = hold(page, "**/jobs/*", button(page, "Run now").click)
    release_dry_run = hold(page, "**/maintenance/*", button(page, "Run expire-snapshots").click)
    button(page, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    release()
    release_dry_run()
    assert page.locator("#toasts .notice, dialog").count() == 0


def test_a_slow_dry_run_does_not_open_over_another_table(server, visit):
    for table in ("db.t", "db.u"):
        server.post_rows(table, [{"id": 1}], wait="visible")
    page = visit(server, "#/tables/db.t/maintenance")
    run = button(page, "Run compact").element_handle()
    release = hold(page, "**/maintenance/*", run.click)
    page.get_by_role("link", name="db.u").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("db.u")
    release()
    wait_until(lambda: run.get_attribute("aria-busy") is None)
    assert page.locator("dialog").count() == 0


def test_the_current_tab_is_on_screen_on_a_phone(server, visit):
    server.post_rows("db.t", [{"id": 1}])
    page = visit(server, "#/tables")
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{server.url}/#/tables/db.t/lifecycle")
    expect(page.locator(".tabs [aria-current]")).to_be_in_viewport(ratio=0.9)


def test_rows_and_backlog_agree_after_a_publish(server, visit):
    server.cli("create", "db.t", "id long", "--property=lakegate.publish.interval=1h")
    server.post_rows("db.t", [{"id": 1}], wait="visible")
    server.post_rows("db.t", [{"id": 2}, {"id": 3}])
    figures = visit(server, "#/tables/db.t").locator("dl.figures").first

    def shown():
        text = figures.inner_text()
        return [int(re.search(rf"(?i){name}\s+(\d+)\s", text)[1]) for name in ("Rows", "Backlog")]

    assert shown() == [1, 2]
    server.read("db.t")
    wait_until(lambda: shown() != [1, 2])
    assert shown() == [3, 0]


def test_snapshots_and_orphans_are_removed_from_their_dialogs(server, visit):
    rules = ["lakegate.snapshots.target=1", "lakegate.snapshots.min-age=0s"]
    create_by_day(server, "lakegate.maintenance=off", *rules)
    for day in range(3):
        add_days(server, [day])
        table = server.catalog().load_table("db.t")
    assert len(table.snapshots()) == 3
    folder = local_path(table.location()) / "metadata"
    old, young = folder / "old", folder / "young"
    for orphan in (old, young):
        orphan.write_text("x")
    age(old)

    page = visit(server, "#/tables/db.t/maintenance")
    tasks = {"expire-snapshots": "Snapshots2", "remove-orphans": "Orphans1"}
    for task, shown in tasks.items():
        button(page, f"Run {task}").click()
        expect(page.get_by_role("dialog")).to_contain_text(shown)
        button(page, "Run now").click()
        expect(page.get_by_text(f"{task.replace('-', ' ')} is done")).to_be_visible()
    jobs = server.call("GET", table_path("db.t", "/jobs"))["jobs"]
    assert sorted((job["task"], job["status"]) for job in jobs) == [(t, "done") for t in tasks]
    assert len(table.refresh().snapshots()) == 1
    assert (old.exists(), young.exists()) == (False, True)
    assert server.read("db.t").num_rows == 3


def test_a_writer_is_offered_only_what_the_rules_would_do(start_server, visit, tmp_path):
    # The table's maintenance is on, but this server leaves the old partition to the test.
    server = start_guarded(partial(start_server, "--maintenance", "off"), tmp_path)
    create_by_day(server, "lakegate.partitions.max-count=1")
    add_days(server, [0, 1])
    token = server.call("POST", "/api/v1/principals", {"name": "ann"})["token"]
    server.cli("grant", "write", "ann", "db.t")
    page = sign_in(visit(server, "#/tables/db.t/maintenance"), token)
    expect(button(page, "Run remove-orphans")).to_be_disabled()
    button(page, "Run expire-partitions").click()
    button(page, "Run now").click()
    expect(page.get_by_text("Expire partitions is done")).to_be_visible()
    assert server.read("db.t").num_rows == 1
    server.cli("set", "db.t", "lakegate.maintenance=off")
    page.reload()
    expire = button(page, "Run expire-partitions")
    expect(expire).to_be_disabled()
    expect(expire).to_have_attribute("title", re.compile("admin grant"))
