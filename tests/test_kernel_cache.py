"""A copy of the runtime, with one small kernel, stands in for the package."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import rawstage

KERNEL = """
from rawstage.constants import FACTOR
from rawstage.runtime.jit import kernel

@kernel
def times(value):
    return FACTOR * value
"""
RENAMING = """
from numba.core.caching import Cache
Cache._renamed = Cache._load_overload
del Cache._load_overload
Cache.load_overload = lambda self, key, context: context.refresh() or self._renamed(key, context)
"""
PROGRAM = """
from rawstage.small import times
print(times(7), sum(times.stats.cache_hits.values()))
"""
TAKING_TURNS = """
from rawstage.runtime.turns import TURN
from rawstage.small import times
with TURN.taken_if_needed():
    times(1)
"""


@pytest.fixture
def package(tmp_path):
    root = tmp_path / "rawstage"
    shutil.copytree(Path(rawstage.__file__).parent / "runtime", root / "runtime")
    (root / "__init__.py").touch()
    (root / "constants.py").write_text("FACTOR = 2")
    (root / "small.py").write_text(KERNEL)
    return root


def answer_and_hits(package, first=""):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(package.parent / "cache")}
    command = [sys.executable, "-B", "-c", first + PROGRAM]
    printed = subprocess.check_output(command, cwd=package.parent, env=environment)
    return tuple(map(int, printed.split()))


def test_the_cache_follows_a_constant_in_another_file_and_survives_damage(package):
    assert answer_and_hits(package) == (14, 0)
    [stored] = package.parent.glob("cache/**/*times*")
    data = bytearray(stored.read_bytes())
    data[len(data) // 4] ^= 1
    stored.write_bytes(data)
    assert answer_and_hits(package) == (14, 0)
    assert answer_and_hits(package) == (14, 1)
    (package / "constants.py").write_text("FACTOR = 3")
    assert answer_and_hits(package) == (21, 0)


def test_numbas_public_cache_serves_when_its_private_classes_change(package):
    assert answer_and_hits(package, RENAMING) == (14, 0)
    assert answer_and_hits(package, RENAMING) == (14, 1)


def test_of_workers_that_start_together_only_one_compiles(package):
    with ThreadPoolExecutor(3) as pool:
        answers = pool.map(answer_and_hits, [package] * 3, [TAKING_TURNS] * 3)
    assert sorted(answers) == [(14, 0), (14, 1), (14, 1)]
