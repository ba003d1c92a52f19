import os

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
