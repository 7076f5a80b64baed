import pytest

from koboldish.llama.model import Model
from koboldish.llama.options import ModelOptions


@pytest.fixture(scope="session")
def vocabulary(llama_source):
    """Llama 2's tokenizer, which can spell any byte, without weights."""
    path = llama_source / "models" / "ggml-vocab-llama-spm.gguf"
    with Model(path, ModelOptions(vocabulary_only=True)) as model:
        yield model
