import json
import signal
import subprocess
import sys

import pytest

from tests.support.server import ROOT, TIMEOUT


@pytest.fixture
def start(model_path, tmp_path):
    def start(*flags, **defaults):
        command = [sys.executable, "-m", "koboldish", "--model", model_path, "--threads", "1"]
        command += ["--datadir", tmp_path, "--contextsize", "1024", *flags]
        command += ["--gendefaults", json.dumps({"temperature": 0, **defaults})]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, cwd=ROOT, encoding="utf-8", **pipes)

    return start


def test_prompt_prints_one_completion(start):
    process = start("--prompt", "Once upon", max_length=1)
    assert process.communicate(timeout=TIMEOUT)[0] == " a\n"
    assert process.returncode == 0


def test_cli_remembers_the_chat_until_it_is_cleared(start):
    process = start("--cli", "--prompt", "Be brief.", max_length=8)
    ask = "What is my name?"
    typed = ["My name is Mirabel.", ask, "/retry", "z" * 9000, "/clear", ask, "/exit", "Unread"]
    out, notes = process.communicate("\n".join(typed), timeout=TIMEOUT)
    _, answer, again, after_clearing = out.splitlines()
    assert "Mirabel" in answer
    assert again == answer
    assert "Mirabel" not in after_clearing
    assert "--contextsize" in notes
    assert process.returncode == 0


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C would reach pytest too")
def test_ctrl_c_stops_the_reply_and_not_the_chat(start):
    process = start("--cli", max_length=500, grammar='root ::= "la " root')
    for _ in range(2):
        print("Sing.", file=process.stdin, flush=True)
        assert process.stdout.read(3) == "la "
        process.send_signal(signal.SIGINT)
        assert len(process.stdout.readline()) < 400
    assert "Traceback" not in process.communicate(timeout=TIMEOUT)[1]
    assert process.returncode == 0
