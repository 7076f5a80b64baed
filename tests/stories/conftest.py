import pytest

from koboldish.stories.storage.store import Store


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "模型 ü" / "library.sqlite3")
    store.db.execute("PRAGMA synchronous = OFF")
    yield store
    store.db.close()
