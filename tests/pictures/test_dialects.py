"""Each dialect's way to send a picture, and pictures that cannot be seen."""

import io
import socket
import struct
import zlib

import ollama
import openai
import pytest

from tests.support.anthropic_sdk import client_of
from tests.support.pictures import data_url, noise, saved, user
from tests.support.scripted import ScriptedEngine
from tests.support.server import serve

ASKED = "What is it?"


def bare(url):
    return url.partition(",")[2]


def by_openai(server, url):
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": ASKED}]
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none") as client:
        messages = [{"role": "user", "content": content}]
        client.chat.completions.create(model="any", messages=messages, max_tokens=1)


def by_responses(server, url):
    content = [{"type": "input_image", "image_url": url}, {"type": "input_text", "text": ASKED}]
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none") as client:
        items = [{"role": "user", "content": content}]
        client.responses.create(model="any", input=items, max_output_tokens=1)


def by_anthropic(server, url):
    source = {"type": "base64", "media_type": "image/png", "data": bare(url)}
    content = [{"type": "image", "source": source}, {"type": "text", "text": ASKED}]
    with client_of(server) as client:
        messages = [{"role": "user", "content": content}]
        counted = client.messages.count_tokens(model="any", messages=messages).input_tokens
        usage = client.messages.create(model="any", messages=messages, max_tokens=1).usage
    assert counted == usage.input_tokens + usage.cache_read_input_tokens


def by_ollama_chat(server, url):
    with ollama.Client(server.url) as client:
        messages = [{"role": "user", "content": ASKED, "images": [bare(url)]}]
        client.chat("any", messages, options={"num_predict": 1})


def by_ollama_generate(server, url, raw=False):
    with ollama.Client(server.url) as client:
        client.generate("any", ASKED, images=[bare(url)], raw=raw, options={"num_predict": 1})


def by_ollama_raw(server, url):
    by_ollama_generate(server, url, raw=True)


def by_llama_server(server, url):
    marker = server.get("/props").json()["media_marker"]
    prompt = {"prompt_string": f"{marker}{ASKED}", "multimodal_data": [bare(url)]}
    assert server.post("/completion", {"prompt": prompt, "n_predict": 1}).status == 200


def by_kobold(server, url):
    body = {"prompt": ASKED, "images": [bare(url)], "max_length": 1}
    assert server.post("/api/v1/generate", body).status == 200


each_dialect = pytest.mark.parametrize(
    "send",
    [
        *(by_openai, by_responses, by_anthropic, by_ollama_chat, by_ollama_generate),
        *(by_ollama_raw, by_llama_server, by_kobold),
    ],
)


@each_dialect
def test_a_picture_is_seen_and_encoded_once(seeing, send):
    with seeing("llama") as chat:
        send(chat.server, data_url(noise(1)))
        first, encoded = chat.logits, chat.encoded
        send(chat.server, data_url(noise(1)))
        assert chat.encoded == encoded > 0
        send(chat.server, data_url(noise(2)))
        assert chat.encoded == 2 * encoded
        assert abs(chat.logits - first).max() > 0.01


@each_dialect
def test_a_model_that_cannot_see_goes_on_and_warns(tiny, send, caplog):
    picture = noise(sum(send.__name__.encode()))  # there is one warning for each picture
    with ScriptedEngine(tiny()) as engine, serve(engine) as server:
        send(server, data_url(picture))
    assert "has no projector" in caplog.text


def test_audio_and_unseen_pictures_leave_placeholders(tiny):
    message = user(noise(1), ASKED)
    message["content"].append({"type": "input_audio"})
    with ScriptedEngine(tiny()) as engine, serve(engine) as server:
        prompt = server.post("/apply-template", {"messages": [message]}).json()["prompt"]
    assert f"[image]{ASKED}\n[input_audio]" in prompt


def claiming_size(side):
    png = io.BytesIO(saved(noise(1)))
    header = b"IHDR" + struct.pack(">II", side, side) + png.getvalue()[24:29]
    png.seek(12)
    png.write(header + struct.pack(">I", zlib.crc32(header)))
    return png.getvalue()


def test_a_bad_picture_is_refused_and_no_address_is_fetched(seeing):
    with seeing("llama") as chat, socket.create_server(("127.0.0.1", 0)) as listener:
        faults = {
            f"http://127.0.0.1:{listener.getsockname()[1]}/a.png": "fetches none",
            "data:image/png;base64,!!": "not base64",
            data_url(b"plain text"): "is no JPEG",
            data_url(saved(noise(1))[:400]): "cut short",
            data_url(claiming_size(10_000)): "80,000,000 pixels",
        }
        for url, said in faults.items():
            content = [{"type": "image_url", "image_url": {"url": url}}]
            response = chat.post(messages=[{"role": "user", "content": content}])
            assert (response.status, said in response.error) == (400, True), response.error
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
        assert chat.say(noise(1))["completion_tokens"]
