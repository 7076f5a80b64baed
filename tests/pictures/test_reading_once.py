"""A picture in the cache, on each kind of model."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from koboldish.engine.request import Reuse
from koboldish.generation.pictures import PromptPictures
from koboldish.pictures import Picture
from tests.support.engine import complete
from tests.support.pictures import MARKS, PROJECTORS, data_url, logits_by_mtmd, noise, saved, user
from tests.support.server import wait_until
from tests.support.watched import drift

each_kind = pytest.mark.parametrize("architecture", PROJECTORS)
SAME = 0.02  # of the logits' spread. Half-precision keys round as they are shifted
ALWAYS = {"reuse": Reuse.ALWAYS}


@each_kind
def test_pictures_are_read_as_llama_cpp_reads_them(seeing, architecture):
    parts = ["Look: ", noise(1), " and ", noise(2, (40, 72)), noise(3), "What are they?"]
    # Smaller batches than a picture, so that those which may be split are.
    with seeing(architecture, context={"batch_size": 16}) as chat:
        chat.messages = [user(*parts)]
        usage = chat.answer()
        framed = ["<|im_start|>user\n", *parts, "<|im_end|>\n<|im_start|>assistant\n"]
        expected, tokens = logits_by_mtmd(
            chat.engine.model, chat.engine.vision.projector.path, framed
        )
        assert drift(chat.logits, expected) < SAME / 4
        assert usage["prompt_tokens"] == usage["read_tokens"] == tokens


@each_kind
def test_no_turn_swipe_edit_or_restart_encodes_a_picture_again(seeing, architecture, tmp_path):
    with seeing(architecture, cache={"folder": tmp_path}) as chat:
        first = chat.say(noise(1))
        chunks, chat.encoded = chat.encoded, 0
        assert chunks and first["cached_tokens"] == 0
        assert chat.say()["cached_tokens"] >= first["prompt_tokens"]
        assert chat.swipe()["read_tokens"] <= 1
        assert chat.drift() < SAME and not chat.encoded
        messages = chat.messages
    with seeing(architecture, cache={"folder": tmp_path}) as chat:
        chat.messages = messages
        assert chat.say()["cached_tokens"] >= first["prompt_tokens"]
        assert chat.drift() < SAME
        chat.messages[0]["content"] = "Another card."
        assert chat.say(reuse="exact")["cached_tokens"] < 16
        assert chat.drift() < SAME and not chat.encoded
    with seeing(architecture, cache={"folder": tmp_path}, seed=4) as other_projector:
        other_projector.messages = messages
        other_projector.say()
        assert other_projector.encoded == chunks


@each_kind
def test_a_scroll_moves_pictures_and_reads_only_what_is_new(seeing, architecture):
    with seeing(architecture, 768, blind=True, cache=ALWAYS) as chat:
        new = chat.say(noise(0))["prompt_tokens"]
        chunks, spliced = chat.encoded, 0
        for turn in range(1, 9):
            usage = chat.say(noise(turn))
            assert (
                usage["read_tokens"] < new + 64
                and usage["prompt_tokens"] < chat.engine.context_size
            )
            assert chat.encoded == chunks * (turn + 1)
            assert chat.drift() < SAME
            spliced += usage["spliced_tokens"]
        assert spliced > 500


@each_kind
def test_text_that_saw_one_picture_is_never_reused_below_another(seeing, architecture):
    speck = noise(1)
    speck.putpixel((0, 0), (0, 0, 0))
    first, second = map(data_url, (noise(1), noise(2)))
    with seeing(architecture, 1024, cache=ALWAYS) as chat:
        story = chat.prose.take(900)
        for images in ([first], [second], [first, second], [second, first], [first], []):
            reply = chat.post("/api/v1/generate", prompt=story, images=images).json()
            assert chat.drift() < SAME
            story += reply["results"][0]["text"] + chat.prose.take(20)
        chat.say(noise(1))
        chat.say()
        encoded = chat.encoded
        chat.messages[1]["content"][0] = user(speck)["content"][0]
        chat.say()
        assert chat.drift() < SAME and chat.encoded > encoded


def test_a_picture_is_known_by_its_pixels_and_not_by_its_file(seeing):
    with seeing("gemma3") as chat:
        for data in saved(noise(1)), saved(noise(1), "BMP"), saved(noise(1), "WEBP", lossless=True):
            chat.messages = [user(data, "What is it?")]
            usage = chat.answer()
        assert chat.encoded == 1 and usage["read_tokens"] == 0


@each_kind
@pytest.mark.parametrize("ram_bytes", [150_000, 1 << 30])
def test_random_sessions_match_a_cold_reading(seeing, architecture, ram_bytes):
    """Two chats take turns in a context that cannot hold both."""
    rng, cache = random.Random(ram_bytes), ALWAYS | {"ram_bytes": ram_bytes}
    with seeing(architecture, blind=True, cache=cache, context={"batch_size": 48}) as chat:
        chats = [chat.messages, [{"role": "system", "content": "Be brief."}]]
        for _ in range(10):
            chat.messages = rng.choice(chats)
            if len(chat.messages) > 5 and rng.random() < 0.3:
                del chat.messages[-4:-2]
            sizes = [(rng.randint(1, 90), rng.randint(1, 90)) for _ in range(rng.randint(0, 2))]
            usage = chat.say(*(noise(rng.randrange(3), size) for size in sizes))
            assert usage["cached_tokens"] + usage["read_tokens"] == usage["prompt_tokens"]
            assert chat.drift() < SAME


@each_kind
def test_requests_with_pictures_share_the_context(seeing, architecture):
    with seeing(architecture, 1024) as chat:
        fields = {"temperature": 0, "max_tokens": 24, "reuse": "off"}
        asked = [[user(chat.prose.take(300), noise(seed), "And?")] for seed in range(5)]

        def ask(messages):
            return chat.post(messages=messages, **fields).json()["choices"][0]["message"]["content"]

        with ThreadPoolExecutor(len(asked)) as pool:
            together = list(pool.map(ask, asked))
        assert [text[:8] for text in together] == [ask(each)[:8] for each in asked]


@each_kind
def test_a_long_text_loses_its_front_and_keeps_the_newest_pictures(seeing, architecture):
    with seeing(architecture, 320) as chat:
        images = [data_url(noise(seed)) for seed in range(20)]
        fields = {"prompt": chat.prose.take(4000), "memory": chat.prose.take(100)}
        assert chat.post("/api/v1/generate", images=images, **fields).status == 200
        first, chat.encoded = chat.logits, 0
        reply = chat.post("/api/v1/generate", images=images[1:], **fields).json()["results"][0]
        assert 256 < reply["prompt_tokens"] <= 320 - 16
        assert drift(chat.logits, first) == 0
        assert chat.post("/api/v1/generate", images=images[-1:], **fields).status == 200
        assert not chat.encoded
        response = chat.post("/api/v1/generate", images=images, max_context_length=64, **fields)
        assert response.status == 400 and "--contextsize" in response.error


@each_kind
def test_a_reply_may_push_a_picture_out_of_the_context(seeing, architecture):
    with seeing(architecture, 256) as chat:
        engine, picture = chat.engine, Picture.from_base64(data_url(noise(1)), "here")
        pictures = PromptPictures(engine.vision)
        tokens = [*engine.model.tokenize(chat.prose.take(80)), *pictures.newest([picture], 256)]
        outcome = complete(engine, tokens, pictures=pictures.by_chunk, max_tokens=400)
        assert outcome.usage.completion_tokens == 400


def test_an_idle_reading_needs_no_request_to_bring_the_picture(seeing):
    with seeing("qwen2vl", idle_seconds=0.01) as chat:
        chat.say(noise(1))
        chat.messages[0]["content"] += "\nA new line of lore, " + chat.prose.take(60)
        assert chat.say()["spliced_tokens"] > 48
        assert chat.server.post("/api/admin/cache/reread", {}).status == 200

        def reports():
            return chat.server.get("/api/admin/cache/requests").text

        wait_until(lambda: "while idle" in reports())
        assert "[image]" in reports()
        assert chat.say()["spliced_tokens"] == 0
        assert chat.drift() < SAME and chat.encoded == 1


def test_drafts_work_beside_pictures(seeing, tiny):
    texts = []
    for draft in (None, tiny("llama", marks=MARKS)):
        with seeing("llama", draft=draft) as chat:
            chat.say(noise(1), noise(1), temperature=0)
            texts.append(chat.messages[-1]["content"])
    assert texts[0] == texts[1]
