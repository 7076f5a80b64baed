import shutil

import pytest

from tests.support.server import serve


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("模型 ü")


@pytest.fixture(scope="package")
def first(tiny, folder):
    return shutil.copy(tiny().path, folder / "first.gguf")


@pytest.fixture(scope="package")
def second(tiny, folder):
    return shutil.copy(tiny(blind=True).path, folder / "second.gguf")


@pytest.fixture
def server(first):
    with serve(model=str(first)) as server:
        yield server
