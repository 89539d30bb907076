"""The counts of rows on a table's tabs."""

from playwright.sync_api import expect


def test_rows_are_counted_as_a_scan_gives_them(server, visit):
    flags = ["--key=id", "--partition-by=day(ts)", "--property=lakegate.maintenance=off"]
    server.cli("create", "db.t", "id long not null, ts timestamp", *flags)
    for count in (152, 40):
        rows = [{"id": n, "ts": f"2020-01-01T00:00:{count % 60}"} for n in range(count)]
        server.post_rows("db.t", rows, wait="visible")

    page = visit(server, "#/tables/db.t/snapshots")
    newest = page.get_by_role("table", name="Commits").get_by_role("row").nth(1)
    expect(newest.get_by_role("cell").nth(3)).to_have_text("+40 −40")
    expect(newest.get_by_role("cell").nth(4)).to_have_text("152")
    page.get_by_role("link", name="Files", exact=True).click()
    expect(page.get_by_role("cell", name="152", exact=True)).to_be_visible()
    page.get_by_role("link", name="Data", exact=True).click()
    expect(page.get_by_text("The first 100 rows")).to_be_visible()

    page.get_by_role("link", name="Lifecycle", exact=True).click()
    expect(page.get_by_text("These rules remove nothing now.")).to_be_visible()
    server.post_rows("db.t", [{"id": 1000 + n, "ts": "2019-01-01T00:00:00"} for n in range(300)])
    page.get_by_label("Maximum age").fill("1d")
    expect(page.get_by_text("452", exact=True)).to_be_visible()
