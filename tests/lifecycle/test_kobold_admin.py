import json
import shutil

import pytest

from bench.prose import Prose
from tests.support.admin import load, settled
from tests.support.kobold import generate
from tests.support.server import serve


def post(server, route, **body):
    return server.post(f"/api/admin/{route}", body).json()


def test_listing_and_reloading(first, second, tmp_path):
    options = tmp_path / "options"
    (options / "inner").mkdir(parents=True)
    shutil.copy(second, options / "inner")
    shutil.copy(second, tmp_path / "outside.gguf")
    config = {"model_param": "inner/second.gguf", "contextsize": 512, "password": "x", "port": 1}
    (options / "a.kcpps").write_text(json.dumps(config))
    (options / "small.kcppt").write_text(json.dumps({"contextsize": 256}))

    def reload(**body):
        assert post(server, "reload_config", **body) == {"success": True}
        after = settled(server)
        return after["name"], after["context_size"]

    with serve(model=str(first), admindir=str(options)) as server:
        files = ["a.kcpps", "inner/second.gguf", "small.kcppt"]
        listed = server.get("/api/admin/list_options").json()
        assert listed == [*files, "initial_model", "unload_model"]
        assert reload(filename="a.kcpps") == ("second", 512)
        assert server.get("/api/extra/version").json()["protected"] is False
        assert reload(filename=files[1], overrideconfig="small.kcppt") == ("second", 256)
        assert reload(filename="initial_model") == ("first", 1024)
        for name in ("../outside.gguf", str(tmp_path / "outside.gguf"), "small.kcppt", ""):
            assert post(server, "reload_config", filename=name)["success"] is False
        assert reload(filename="unload_model")[0] == ""


@pytest.mark.parametrize(
    ("settings", "level"),
    [({}, 0), ({"admin": True}, 1), ({"admin": True, "adminpassword": "x"}, 2)],
)
def test_clients_are_told_of_the_admin_routes(settings, level):
    with serve(**settings) as server:
        assert server.get("/api/extra/version").json()["admin"] == level


def test_a_saved_state_comes_back_even_if_the_cache_has_lost_it(server, second):
    assert post(server, "save_state", slot=1)["success"] is False
    prompt = Prose().take(1500)
    usage = generate(server, prompt=prompt)["usage"]
    assert post(server, "save_state", slot=1)["new_tokens"] == usage["total_tokens"]
    assert post(server, "save_state", slot=5)["success"] is False
    counts = [each["tokens"] for each in post(server, "check_state")["old_states"]]
    assert counts == [0, usage["total_tokens"], 0, 0, 0]

    post(server, "clear_cache")
    assert post(server, "load_state", slot=1)["success"] is True
    assert generate(server, prompt=prompt)["usage"]["prompt_tokens_details"]["read_tokens"] <= 1

    load(server, second)
    assert post(server, "load_state", slot=1)["success"] is False
    post(server, "clear_state")
    assert not any(each["tokens"] for each in post(server, "check_state")["old_states"])


def test_shutdown_needs_singleinstance():
    with serve() as server:
        assert server.post("/api/extra/shutdown").json()["success"] is False
        assert not server.runtime.stopping.is_set()
