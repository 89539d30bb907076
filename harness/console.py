"""What the tests of the console share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from harness.browser import expect
from harness.server import Server

MARKUP = "<img src=x onerror=alert(1)>"
# It has both kinds of quotes, for names that pass through SQL or a shell.
QUOTED_MARKUP = """<img src=x onerror="document.title='owned'">"""
# A name that needs quoting in SQL, in an address and in a page.
ODD_TABLE = f"`<b>d.b`.`it's {QUOTED_MARKUP}`"
ADMIN = "admin-token-for-the-console-tests"


def page_of(table: str, tab: str = "") -> str:
    return f"#/tables/{quote(table, safe='')}/{tab}"


def open_tab(page: Any, title: str) -> None:
    page.get_by_role("navigation", name="Table", exact=True).get_by_text(title, exact=True).click()


def rows_of(page: Any, name: str) -> Any:
    return page.get_by_role("table", name=name, exact=True).locator("tbody tr")


def button(page: Any, name: str) -> Any:
    return page.get_by_role("button", name=name, exact=True)


def start_guarded(start_server: Callable[..., Server], tmp_path: Path) -> Server:
    (tmp_path / "token").write_text(ADMIN)
    server = start_server("--admin-token-file", str(tmp_path / "token"))
    server.token = ADMIN
    return server


def sign_in(page: Any, token: str) -> Any:
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    return page


def check_looks(page: Any) -> None:
    """The page fits a phone, and has taken no name for markup."""
    size = page.viewport_size
    for width in (size["width"], 390):
        page.set_viewport_size(size | {"width": width})
        too_wide = page.locator("html, .stacked, dialog").evaluate_all(
            "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.tagName)"
        )
        assert too_wide == [], width
    page.set_viewport_size(size)
    expect(page.locator("main img, dialog img")).to_have_count(0)
