"""Two RPC workers on loopback. To llama.cpp they are GPUs, so fitting and retrying run here too."""

import socket
import sys

import psutil
import pytest

from koboldish.devices.rpc import connect_workers
from koboldish.errors import InvalidInputError, KoboldishError
from tests.support.devices import (
    assert_splices_as_the_cpu_reads,
    each_splicing_case,
    load,
    load_for_splicing,
    run_program,
    worker,
)
from tests.support.engine import complete
from tests.support.server import TIMEOUT, serve_process

MIB = 2**20


@pytest.fixture(scope="module")
def workers():
    with worker("--usecpu") as first, worker("--usecpu") as second:
        yield first, second


@pytest.fixture
def both(workers):
    return ["--usecpu", "--rpc", ",".join(each.address for each in workers)]


def cpu_seconds(each):
    return sum(psutil.Process(each.process.pid).cpu_times()[:2])


@pytest.mark.parametrize("architecture", ["llama", "gemma3"])
def test_splicing_across_two_workers(tiny, workers, both, architecture):
    path = tiny(architecture, blind=True).path
    with load_for_splicing(path, *both, "--tensor_split", 1, 2, "--autofitpadding", 0) as loaded:
        assert loaded.placement.startswith("Running all 3 layers on RPC")
        before = list(map(cpu_seconds, workers))
        assert_splices_as_the_cpu_reads(loaded.model)
        assert all(map(float.__gt__, map(cpu_seconds, workers), before))


@each_splicing_case
def test_splicing_as_it_is_tested_on_a_gpu(tiny, workers, architecture, layers, context):
    flags = ["--usecpu", "--rpc", workers[0].address, "--gpulayers", layers]
    with load_for_splicing(tiny(architecture, blind=True).path, *flags) as loaded:
        assert "RPC" in loaded.placement
        assert_splices_as_the_cpu_reads(loaded.model, **context)


def test_a_worker_listens_on_loopback_only(workers):
    port = int(workers[0].address.partition(":")[2])
    owner = psutil if psutil.WINDOWS else psutil.Process(workers[0].process.pid)  # Wine names none
    listening = [each.laddr for each in owner.net_connections() if each.status == "LISTEN"]
    assert [address.ip for address in listening if address.port == port] == ["127.0.0.1"]


def test_one_worker_under_two_names_counts_once(workers):
    port = workers[0].address.partition(":")[2]
    assert len(connect_workers(f"{port}, localhost:{port}")) == 1


@pytest.mark.parametrize("flags", [[], ["--overridetensors", "ffn_up=CPU"]])
def test_what_does_not_fit_stays_on_the_cpu(tiny, workers, flags):
    [device] = connect_workers(workers[0].address)
    padding = device.free_bytes // MIB - 110  # each layer's KV cache takes 64 MiB
    flags = [*flags, "--usecpu", "--rpc", workers[0].address, "--autofitpadding", padding]
    with load(tiny().path, *flags, "--contextsize", 65536, "--batchsize", 32) as loaded:
        assert loaded.placement.startswith("Running 2 of 3 layers on RPC")
        assert "no more fits" in loaded.placement
        assert complete(loaded.engine, "Once").usage.completion_tokens == 8


@pytest.mark.parametrize("entry", ["ffn=GPU7", "ffn", "(=CPU"])
def test_a_bad_tensor_override_is_named(tiny, both, entry):
    with (
        pytest.raises(InvalidInputError, match="--overridetensors"),
        load(tiny().path, *both, "--overridetensors", entry),
    ):
        pass


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's memory")
def test_a_load_that_runs_out_of_memory_is_tried_smaller(tiny, caplog):
    with worker("--usecpu") as small:
        process = psutil.Process(small.process.pid)
        limit = process.memory_info().vms + 110 * MIB
        process.rlimit(psutil.RLIMIT_AS, (limit, limit))
        flags = ["--usecpu", "--rpc", small.address, "--contextsize", 65536, "--batchsize", 32]
        with load(tiny().path, *flags, "--gpulayers", 99) as loaded:
            assert "Memory ran out" in caplog.text
            assert loaded.placement.startswith("Running 2 of 3 layers")
            assert complete(loaded.engine, "Once").usage.completion_tokens == 8


def test_an_absent_or_busy_worker_is_explained(workers, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(KoboldishError, match="Start koboldish there with --rpcworker"):
            connect_workers(str(deaf.getsockname()[1]))

    monkeypatch.setattr("koboldish.devices.rpc._PATIENCE_SECONDS", 0.2)
    host, port = workers[0].address.split(":")
    with (
        socket.create_connection((host, port)),
        pytest.raises(KoboldishError, match="one client at a time"),
    ):
        connect_workers(workers[0].address)


def test_a_worker_cannot_take_a_port_that_is_in_use(workers):
    result = run_program("--rpcworker", workers[0].address)
    assert result.returncode == 1
    assert result.stderr.startswith(f"Error: Cannot listen on {workers[0].address}")


def test_losing_a_worker_ends_the_server_with_one_line(tiny):
    with (
        worker("--usecpu") as doomed,
        serve_process("--model", tiny().path, "--rpc", doomed.address, "-ngl", 99) as server,
    ):
        body = {"prompt": "Once", "max_length": 2}
        assert server.post("/api/v1/generate", body).status == 200
        doomed.process.terminate()
        doomed.process.wait(TIMEOUT)
        with pytest.raises(ConnectionError):
            server.post("/api/v1/generate", body)
        assert server.process.wait(TIMEOUT) == 1
        assert server.log.splitlines()[-1].startswith("Error: An RPC worker stopped")
