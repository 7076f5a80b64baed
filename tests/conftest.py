import pytest
from hypothesis import settings

from buildtools.source import stock_source
from koboldish.folders import Folders
from koboldish.llama.model import Model
from koboldish.models.resolve import resolve_model

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def model_path():
    return resolve_model("HuggingFaceTB/SmolLM2-135M-Instruct", Folders(None).models)


@pytest.fixture(scope="session")
def model(model_path):
    with Model(model_path) as loaded:
        yield loaded


@pytest.fixture(scope="session")
def llama_source():
    return stock_source()
