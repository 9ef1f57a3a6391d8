"""However a run is cut up, it gives the cases and verdicts of an unbroken one."""

import random
import signal
import subprocess
import sys

import pytest

from bigtensor._cli import main
from tests.session.project import (
    EDGES,
    FLAWED,
    is_gone,
    start_and_pause,
    verdicts,
    wait_for,
    write_suite,
)

SOCKET_SERVER = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver
socketserver.execmodel = model = get_execmodel("thread")
listener = socketserver.bind_and_listen("127.0.0.1:0", model)
print(listener.getsockname()[1], flush=True)
socketserver.startserver(listener)
"""
_unbroken = {}


@pytest.fixture
def unbroken(pytester, run_suite):
    write_suite(pytester, FLAWED)
    if not _unbroken:
        run_suite(*EDGES, "--bt-report=unbroken")
        _unbroken.update(verdicts(pytester.path / "unbroken"))
        assert {verdict for verdict, _ in _unbroken.values()} == {"verified", "failed"}
    return _unbroken


def test_killed_at_random_points_and_resumed(pytester, monkeypatch, run_suite, unbroken):
    sizes = [dims["n"] for _, dims in unbroken.values()]
    points = sorted(random.Random(7).sample(range(1, len(sizes)), 3))
    signals = signal.SIGINT, signal.SIGTERM, signal.SIGKILL
    options = *EDGES, "--bt-resume", "--bt-isolate=always"
    for point, ending in zip(points, signals, strict=True):
        process, child = start_and_pause(pytester, monkeypatch, sizes[point], *options)
        assert child != process.pid
        process.send_signal(ending)
        assert process.wait() == (-ending if ending == signal.SIGKILL else 2)
        wait_for(lambda child=child: is_gone(child))
        if ending != signal.SIGKILL:
            assert len(verdicts(pytester.path / "report")) == point
    with (pytester.path / "report" / "journal.jsonl").open("a") as journal:
        journal.write('{"sources":"a","ca')
    ran = run_suite(*options)
    assert verdicts(ran.folder) == unbroken
    assert ran.document["run"]["reused"] == points[-1]
    assert "ignored 1 torn or damaged line" in ran.output
    assert ran.result.ret == 1


def test_two_xdist_workers_and_then_a_resumed_pair(run_suite, unbroken):
    assert verdicts(run_suite(*EDGES, "-n2").folder) == unbroken
    resumed = run_suite(*EDGES, "-n2", "--bt-resume")
    assert verdicts(resumed.folder) == unbroken
    assert resumed.document["run"]["reused"] == len(unbroken)


def test_two_socket_workers(pytester, run_suite, unbroken):
    command = [sys.executable, "-c", SOCKET_SERVER]
    servers = [pytester.popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    try:
        ports = [int(server.stdout.readline()) for server in servers]
        specs = [f"--tx=socket=127.0.0.1:{port}//chdir={pytester.path}" for port in ports]
        ran = run_suite(*EDGES, "--dist=load", "-v", *specs)
    finally:
        for server in servers:
            server.kill()
            server.wait()
    assert verdicts(ran.folder) == unbroken
    assert "[gw0]" in ran.output and "[gw1]" in ran.output


def test_three_merged_shards(pytester, run_suite, unbroken, capsys):
    for shard in "123":
        run_suite(*EDGES, f"--bt-shard={shard}/3", f"--bt-report={shard}")
        assert len(verdicts(pytester.path / shard)) < len(unbroken)
    assert main(["merge", "1", "2", "3", "-o", "all"]) == 1
    assert verdicts(pytester.path / "all") == unbroken
    assert (pytester.path / "all" / "index.html").exists()
    for arguments, message in [
        (["1", "3"], "shard 2/3 is missing"),
        (["1", "2", "3", "1/results.json", "2/results.json"], "is in both"),
        (["1", "2", "3", "-o", "2"], "holds a shard"),
    ]:
        assert main(["merge", *arguments]) == 2
        assert message in capsys.readouterr().err
