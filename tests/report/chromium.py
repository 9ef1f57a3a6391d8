"""Headless Chromium, for the page's tests and its benchmark."""

import os
import shutil
from contextlib import contextmanager

import pytest

_NAMES = ("chromium", "chromium-browser", "google-chrome")


def _unavailable(reason):
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(f"{reason}, and browser tests may not be skipped in CI", pytrace=False)
    pytest.skip(reason)


@contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, _NAMES)), None)
    if path is None:
        _unavailable(f"needs one of {', '.join(_NAMES)} on PATH")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        _unavailable("needs playwright: pip install playwright")
    # Chromium refuses to start its sandbox as root.
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=path,
            chromium_sandbox=not is_root,
            args=["--disable-gpu", "--disable-quic"],
        )
        yield browser
        browser.close()
