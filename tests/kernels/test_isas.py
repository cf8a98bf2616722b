"""The choice of kernels at import."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cbp
from cbp import _kernels

TESTS = Path(__file__).parent
AVAILABLE = cbp.info()["available_isas"]


def python(folder, *arguments, isa=""):
    environment = {**os.environ, "CBP_ISA": isa}
    return subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("isa", [isa for isa in AVAILABLE if isa != cbp.info()["isa"]])
def test_the_kernel_tests_pass_on_each_other_instruction_set(isa, tmp_path):
    files = [TESTS / f"test_{name}.py" for name in ("kernels", "properties", "lookup", "bfloat16")]
    run = python(tmp_path, "-m", "pytest", "-p", "no:cacheprovider", *files, isa=isa)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize("isa", ["", *AVAILABLE])
def test_the_named_or_else_the_fastest_instruction_set_is_loaded(isa, tmp_path):
    code = "import cbp; print(cbp.info()['isa'], cbp._kernels.load('float32').__name__)"
    expected = isa or AVAILABLE[-1]
    assert python(tmp_path, "-c", code, isa=isa).stdout.split() == [expected, f"cbp._kernels.{expected}_float32"]


@pytest.mark.parametrize("isa", ["sse9", "avx2" if "neon" in AVAILABLE else "neon"])
def test_an_instruction_set_that_cannot_run_is_refused(isa, tmp_path):
    message = f"ImportError: CBP_ISA is {isa!r}, but this processor can run only {', '.join(AVAILABLE)}"
    assert message in python(tmp_path, "-c", "import cbp", isa=isa).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="Linux lists the processor's features")
def test_bfloat16_is_found_where_linux_finds_it():
    if _kernels.load("float32").BFLOAT16 == "emulated":  # another instruction set, or a compiler without the intrinsics
        assert not _kernels.has_bfloat16()
    else:
        assert _kernels.has_bfloat16() == ("avx512_bf16" in Path("/proc/cpuinfo").read_text(encoding="utf-8"))


def test_importing_the_unbuilt_source_says_what_to_do(tmp_path):
    shutil.copytree(cbp.__path__[0], tmp_path / "cbp", ignore=shutil.ignore_patterns("*.so", "*.pyd", "__pycache__"))
    # Without its finder, an editable install cannot supply the missing modules.
    code = "import sys; sys.meta_path[:] = [f for f in sys.meta_path if 'editable' not in f.__module__]; import cbp"
    last_line = python(tmp_path, "-c", code).stderr.splitlines()[-1]
    assert last_line.startswith("ImportError")
    assert "pip install -e ." in last_line
