"""Worker processes, forks and threads."""

import contextlib
import os
import signal
import stat
import subprocess
import sys
import time
from functools import partial
from types import SimpleNamespace

import psutil
import pytest
from helpers import flat, photograph, scene

import rawstage
from rawstage.jobs import workers
from rawstage.jobs.folders import lanes
from rawstage.jobs.folders.naming import Task
from rawstage.runtime import memory, threads

# Workers import this as they start. It does something to LibRaw on the file called 1.dng.
SABOTAGE = """
import os, signal, time
from rawstage.files.read import sources
from rawstage.jobs import workers
read, read_in_time = sources.read_capture, workers.read_in_time
def read_capture(path, *rest):
    if os.path.basename(path) == "1.dng":
        {}
    return read(path, *rest)
def hurried(path, *rest):
    workers.SECONDS_TO_DECODE = 3 if path.name == "1.dng" else 99
    return read_in_time(path, *rest)
sources.read_capture, workers.read_in_time = read_capture, hurried
"""
FORKING = """
import os, sys, threading, time
import rawstage
from rawstage.runtime import forks

lock, inside = threading.Lock(), threading.Event()

@forks.delayed()
def work():
    with lock:
        inside.set()
        time.sleep(0.3)

def develop_last():
    threading.main_thread().join()
    print(*rawstage.develop(sys.argv[1]).shape)

picture = rawstage.develop(sys.argv[1])
threading.Thread(target=work).start()
inside.wait()
if os.fork() == 0:
    os._exit(int(lock.locked() or (rawstage.develop(sys.argv[1]) != picture).any()))
print(os.wait()[1])
threading.Thread(target=develop_last).start()
"""


@pytest.fixture
def photos(tmp_path):
    return [photograph(tmp_path / f"in/{n}.dng", flat(0.1 + n / 10)) for n in range(3)]


@pytest.fixture
def sabotage(tmp_path, monkeypatch):
    workers.close_idle()
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda fault: (tmp_path / "sitecustomize.py").write_text(SABOTAGE.format(fault))
    workers.close_idle()


@pytest.mark.parametrize("fault, said", [("os.abort()", "crashed"), ("time.sleep(99)", "hung")])
def test_a_file_that_crashes_or_hangs_its_worker_fails_alone(
    photos, tmp_path, sabotage, fault, said
):
    sabotage(fault)
    results = rawstage.convert(photos, tmp_path / "out", threads=2)
    assert [each.status for each in results] == ["converted", "failed", "converted"]
    assert said in results[1].error


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="this system has no job control")
def test_a_pause_longer_than_the_time_limit_is_no_hang(photos, tmp_path, sabotage):
    sabotage("time.sleep(0.1); os.killpg(0, signal.SIGSTOP); time.sleep(0.1)")
    rawstage.develop(photos[1])  # compiles
    run = psutil.Popen(
        [sys.executable, "-m", "rawstage", "convert", photos[1], "-o", tmp_path / "out"],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        start_new_session=True,
    )
    os.waitpid(run.pid, os.WUNTRACED)
    time.sleep(4)
    os.killpg(run.pid, signal.SIGCONT)
    assert run.wait(100) == 0


def test_a_worker_leaves_its_standard_input_to_libraries():
    """On Windows, OpenBLAS would wait there behind the worker's own read."""
    with contextlib.closing(workers.Workers()) as run:
        assert not stat.S_ISFIFO(run.call(os.fstat, 0).st_mode)


def test_any_number_of_workers_writes_the_same_bytes_and_one_is_kept(photos, tmp_path):
    workers.close_idle()
    before = len(psutil.Process().children())
    one, many = (rawstage.convert(photos, tmp_path / f"{n}", threads=n) for n in (1, 16))
    assert [each.output.read_bytes() for each in many] == [e.output.read_bytes() for e in one]
    assert len(psutil.Process().children()) == before + 1


MB = 2**20
CONTAINERS = {  # each may use 1000 MB, and uses 100 and the page cache
    "version 2, limited further up": {
        "proc/self/cgroup": "0::/pod/job",
        "sys/fs/cgroup/pod/job/memory.max": "max",
        "sys/fs/cgroup/pod/memory.max": 1000 * MB,
        "sys/fs/cgroup/pod/memory.stat": f"anon {90 * MB}\nfile {800 * MB}\nshmem {10 * MB}",
    },
    "version 1, mounted at its own group": {
        "proc/self/cgroup": "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n0::/",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": 1000 * MB,
        "sys/fs/cgroup/memory/memory.stat": f"total_cache {800 * MB}\ntotal_rss {100 * MB}",
    },
}


@pytest.mark.parametrize("files", CONTAINERS.values(), ids=CONTAINERS)
def test_workers_fit_in_a_containers_memory(photos, tmp_path, monkeypatch, files):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64_000 * MB))
    monkeypatch.setattr(memory, "free_bytes", partial(memory.free_bytes, tmp_path))
    groups = [[Task(path, path)] for path in photos]
    assert lanes._lane_count(groups, cores=16, held=0) == 3
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (memory.free_bytes(), lanes._lane_count(groups, cores=16, held=0)) == (900 * MB, 1)


def test_a_kept_worker_follows_the_working_folder_and_the_environment(tmp_path, monkeypatch):
    with contextlib.closing(workers.Workers()) as run:
        first = run.call(os.getpid)
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("RAWSTAGE_PROFILES", "here")
        assert run.call(os.getpid) == first
        assert os.path.samefile(run.call(os.getcwd), tmp_path)
        assert run.call(os.getenv, "RAWSTAGE_PROFILES") == "here"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_fork_waits_for_other_threads_and_a_thread_outlives_the_main_one(tmp_path):
    source = photograph(tmp_path / "a.dng", scene())
    printed = subprocess.check_output([sys.executable, "-c", FORKING, source], timeout=200)
    assert printed.split() == [b"0", b"96", b"128", b"3"]


def test_an_interrupted_call_leaves_no_part_and_no_worker_at_work(tmp_path):
    for n in range(8):
        photograph(tmp_path / f"{n}.dng", flat(0.1 + n / 100, 600, 900))

    def interrupt(result, total):
        raise KeyboardInterrupt

    workers.close_idle()
    before = psutil.Process().children()
    with pytest.raises(KeyboardInterrupt):
        rawstage.convert(tmp_path, tmp_path / "out", progress=interrupt, threads=2)
    assert {path.suffix for path in (tmp_path / "out").iterdir()} == {".tif"}
    workers.close_idle()
    assert psutil.Process().children() == before


def test_a_worker_is_kept_until_it_has_compiled():
    with contextlib.closing(workers.Workers()) as run:
        first = run.call(os.getpid)
        assert run.call(os.getpid) == first
        run.call(exec, "from rawstage.runtime.turns import TURN; TURN.has_stored = True")
        assert run.call(os.getpid) != first
    assert not psutil.pid_exists(first)


@pytest.mark.parametrize("at_once", [1, 3])
def test_tasks_in_turn_keep_their_order_and_are_taken_only_when_there_is_room(at_once):
    taken = []

    def work(number):
        time.sleep(0.01 * (number % 2 == 0))  # so that they end out of order
        return number

    def tasks():
        for number in range(7):
            taken.append(number)
            yield partial(work, number)

    seen = [(each, len(taken)) for each in threads.pool(3).in_turn(tasks(), at_once)]
    assert seen == [(number, min(number + at_once, 7)) for number in range(7)]
