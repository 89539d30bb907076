"""What the tests of the console share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness.browser import expect
from harness.server import Server

MARKUP = "<img src=x onerror=alert(1)>"
ADMIN = "admin-token-for-the-console-tests"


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
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.set_viewport_size(size)
    expect(page.locator("main img, dialog img")).to_have_count(0)
