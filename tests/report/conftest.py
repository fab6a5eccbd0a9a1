import shutil

import pytest
from playwright.sync_api import sync_playwright

from dev import BROWSERS


@pytest.fixture(scope="module")
def browser():
    programs = [path for name in BROWSERS if (path := shutil.which(name))]
    if not programs:
        pytest.skip("needs chromium or google-chrome on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=programs[0])
