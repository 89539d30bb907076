"""Firefox, driven by Playwright over WebDriver BiDi, for the console's tests and its picture."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from harness import overlay
from harness.jvm import conda_environment

sys.path.insert(0, str(overlay.packages("playwright")))

from playwright.sync_api import Browser, Error, expect, sync_playwright  # noqa: E402

__all__ = ["Error", "expect", "firefox"]

PREFERENCES: dict[str, str | float | bool] = {
    # With these the browser looks up no name, so it cannot call its maker's servers.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "app.update.disabledForTesting": True,
    # Lets a test read what a page has copied.
    "dom.events.testing.asyncClipboard": True,
}


@contextmanager
def firefox(dark: bool = False) -> Iterator[Browser]:
    prefix = conda_environment("browser")
    program = prefix / "bin" / "FirefoxApp"
    libraries = {
        "LD_LIBRARY_PATH": f"{program}:{prefix / 'lib'}",
        "FONTCONFIG_PATH": str(prefix / "etc" / "fonts"),
    }
    with sync_playwright() as playwright:
        browser = playwright.firefox.launch(
            channel="moz-firefox",
            executable_path=program / "firefox",
            env={**os.environ, **libraries},
            firefox_user_prefs=PREFERENCES | {"ui.systemUsesDarkTheme": int(dark)},
        )
        try:
            yield browser
        finally:
            browser.close()
