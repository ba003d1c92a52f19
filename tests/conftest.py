import os
import shutil

import pytest
from filelock import FileLock
from hypothesis import settings
from support import DISHES

import kg2019

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def dishes_model(tmp_path_factory):
    """Directory of a model trained on examples/dishes, once for all pytest-xdist workers. Do not modify it."""
    root = tmp_path_factory.getbasetemp()
    directory = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "小 模型"
    with FileLock(directory.with_name("dishes_model.lock")):
        if not directory.exists():
            kg2019.train(DISHES, directory, dilations=(1, 2, 5), epochs=10, int8=True)
    return directory


@pytest.fixture(scope="session")
def bundled():
    return kg2019.Extractor.load()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=shutil.which("chromium")) as value:
        yield value


@pytest.fixture(params=[1280, 390])
def browser_page(browser, request):
    """A browser page of each width. The test fails if a script raises an error, or if the page is wider than that."""
    with browser.new_context(viewport={"width": request.param, "height": 800}) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert (errors, page.evaluate("document.documentElement.scrollWidth")) == ([], request.param)
