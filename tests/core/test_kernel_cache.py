"""A kernel comes from the disk cache only while nothing that it was compiled from has changed."""

import os
import subprocess
import sys

import pytest

KERNEL = "from tap_core.simd.jit import kernel\n{imports}\n\n@kernel\ndef answer():\n    return {name}\n"
ROUTES = {
    "absolute": ("from toy.deep.values import VALUE", "VALUE"),
    "relative": ("from .deep.values import VALUE", "VALUE"),
    "reexported": ("from toy.deep import VALUE", "VALUE"),
    "module": ("from toy.deep import values", "values.VALUE"),
    "plain": ("import toy.deep.values as values", "values.VALUE"),
    "guarded": ("try:\n    from toy.deep.values import (\n        VALUE,\n    )\nfinally:\n    pass", "VALUE"),
}


def run(script, folder, **variables):
    command = [sys.executable, "-B", "-c", script]
    return subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, check=True)


@pytest.fixture
def toy(tmp_path):
    (tmp_path / "toy" / "deep").mkdir(parents=True)
    (tmp_path / "toy" / "__init__.py").touch()
    (tmp_path / "toy" / "deep" / "__init__.py").write_text("from .values import VALUE\n")
    (tmp_path / "toy" / "deep" / "values.py").write_text("VALUE = 1\n")
    for route, (imports, name) in ROUTES.items():
        (tmp_path / "toy" / f"{route}.py").write_text(KERNEL.format(imports=imports, name=name))
    return tmp_path / "toy"


def answers(toy):
    """What the kernels give in a new process, and how many of them came from the cache."""
    kernels = ", ".join(f"{route}.answer" for route in ROUTES)
    script = f"from toy import {', '.join(ROUTES)}; kernels = [{kernels}]"
    script += "; print(*{k() for k in kernels}, 'cached', sum(len(k.stats.cache_hits) for k in kernels))"
    return run(script, toy.parent).stdout.strip()


def test_a_change_reaches_every_kernel_that_imports_it_and_no_other(toy):
    assert answers(toy) == "1 cached 0"
    (toy / "unrelated.py").write_text("OTHER = 1\n")
    assert answers(toy) == f"1 cached {len(ROUTES)}"
    (toy / "deep" / "values.py").write_text("VALUE = 2\n")
    assert answers(toy) == "2 cached 0"

    (toy / "deep" / "values").mkdir()
    moved = (toy / "deep" / "values.py").rename(toy / "deep" / "values" / "__init__.py")
    assert answers(toy) == "2 cached 0"
    moved.write_text("VALUE = 3\n")
    assert answers(toy) == "3 cached 0"


def test_with_nowhere_to_cache_kernels_it_warns_and_still_runs(toy):
    nowhere = str(toy / "__init__.py" / "cache")
    only = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": nowhere}
    done = run("from toy.plain import answer; print(answer())", toy.parent, **only)
    assert done.stdout == "1\n"
    assert done.stderr.count("set NUMBA_CACHE_DIR") == 1


def test_a_second_kernel_is_compiled_alongside_the_first_and_then_found_in_the_cache(toy):
    script = """
from tap_core.simd.compiling import compiling_alongside
from toy import absolute, plain
with compiling_alongside(plain.answer):
    absolute.answer()
print(plain.answer(), len(plain.answer.stats.cache_hits), len(absolute.answer.stats.cache_hits))
"""
    assert run(script, toy.parent, NUMBA_NUM_THREADS="2").stdout == "1 1 0\n"
