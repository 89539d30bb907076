"""What the tests of a table's screens share."""

from urllib.parse import quote

from harness.browser import expect

MARKUP = """<img src=x onerror="document.title='owned'">"""
# A name that needs quoting in SQL, in an address and in a page.
ODD_TABLE = f"`<b>d.b`.`it's {MARKUP}`"


def address(table, tab=""):
    return f"#/tables/{quote(table, safe='')}/{tab}"


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def rows_of(page, name):
    return page.get_by_role("table", name=name, exact=True).locator("tbody tr")


def check_layout(page, name):
    """Nothing became markup, and nothing needs scrolling sideways on a desk or on a phone."""
    expect(page.locator("main img, dialog img")).to_have_count(0)
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        too_wide = page.locator("html, .stacked, dialog").evaluate_all(
            "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.tagName)"
        )
        assert too_wide == [], (name, width)
