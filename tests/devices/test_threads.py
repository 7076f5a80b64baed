import subprocess
import sys
import time

import psutil
import pytest

from koboldish.llama import threads as module
from koboldish.llama.context import Context, Feed
from koboldish.llama.limits import allowed_cpus, default_threads
from koboldish.llama.options import ContextOptions
from koboldish.llama.threads import threads_for


@pytest.mark.parametrize(
    ("free_cores", "most", "threads"),
    [
        (2.0, 2, 2),
        (1.8, 2, 2),  # a browser that draws the reply is not worth half the threads
        (1.3, 2, 1),
        (0.0, 2, 1),
        (7.9, 8, 8),
        (7.5, 8, 7),
        (5.0, 8, 5),
        (13.0, 8, 8),  # the others have the cores' second threads
    ],
)
def test_a_busy_core_is_left_to_its_program(free_cores, most, threads):
    assert threads_for(free_cores, most) == threads


@pytest.mark.parametrize(("free_cores_now", "threads"), [(4, 4), (3, 3)])
def test_a_load_that_ended_while_we_were_idle_costs_no_thread(monkeypatch, free_cores_now, threads):
    samples = [(-9, 0, 0), (-1, 8, 0), (0, 8 + free_cores_now, 0)]  # one core was free, at first
    monkeypatch.setattr(module, "_sample", lambda: module._Sample(*samples.pop(0)))
    monkeypatch.setattr(module, "default_threads", lambda: 4)
    assert module.AutomaticThreads().count() == threads


@pytest.mark.parametrize(
    ("seconds", "free_cores", "may_rise"), [(0.5, 3, True), (0.5, 4, False), (2, 3, False)]
)
def test_a_load_seen_on_waking_is_doubted_for_a_second(monkeypatch, seconds, free_cores, may_rise):
    samples = [(-19, 0, 0), (-11, 24, 0), (-10, 27, 0), (seconds - 10, 27, seconds * free_cores)]
    monkeypatch.setattr(module, "_sample", lambda: module._Sample(*samples.pop(0)))
    monkeypatch.setattr(module, "default_threads", lambda: 4)
    threads = module.AutomaticThreads()
    assert (threads.may_soon_rise(), threads.may_soon_rise()) == (True, may_rise)


@pytest.mark.skipif(default_threads() < 2, reason="there is no thread to give up")
def test_a_context_gives_up_threads_unless_they_were_asked_for(tiny):
    spin = "print(flush=True)\nwhile True: pass"
    busy = [
        subprocess.Popen([sys.executable, "-c", spin], stdout=subprocess.PIPE)
        for _ in allowed_cpus() or range(psutil.cpu_count())
    ]
    try:
        for process in busy:
            process.stdout.readline()
        with (
            Context(tiny(), ContextOptions(size=256)) as automatic,
            Context(tiny(), ContextOptions(size=256, threads=2)) as fixed,
        ):
            time.sleep(0.5)
            for context in (automatic, fixed):
                context.decode([Feed(context.sequences[0], [5])])
            assert (automatic.threads, fixed.threads) == (1, 2)
    finally:
        for process in busy:
            process.kill()
            process.communicate()
