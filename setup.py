"""Builds src_pyx/engine.pyx once for each instruction set and precision."""

import os
import platform
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

GENERATED = Path("build", "cython")
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "binding": False,
    "always_allow_keywords": False,  # a method of one argument is then called without a tuple
}
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")  # one wheel then serves Python 3.11 and later
# Inlining is forced so that constant tile sizes reach their loops; contraction is off so that only vfma fuses.
FLAGS = {
    "unix": [
        "-O3",
        "-g0",
        "-fno-math-errno",
        "-fno-trapping-math",
        "-ffp-contract=off",
        "-fvisibility=hidden",
        "-DCYTHON_INLINE=inline __attribute__((always_inline))",
    ],
    "msvc": ["/O2", "/fp:precise", "/volatile:ms", "/DCYTHON_INLINE=__forceinline"],
}
ISA_FLAGS = {
    "unix": {
        "avx2": ["-mavx2", "-mfma", "-mprfchw"],
        "avx512": ["-mavx512f", "-mavx512dq", "-mfma", "-mprfchw"],
        # GCC's early scheduling spills a tile's sums. Clang has no such flag, and need not say so.
        "neon": ["-fno-schedule-insns", "-Wno-ignored-optimization-argument"],
    },
    "msvc": {"avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]},
}
# Only the paired products use these instructions, and the engine asks the processor before it runs them.
BFLOAT16_FLAGS = {"unix": ["-DCBP_BFLOAT16", "-mavx512bf16"], "msvc": ["/DCBP_BFLOAT16"]}
BFLOAT16_PROBE = """#define CBP_AVX512
#include <simd/vector.h>
void probe(vec *v) { v[0] = vdot(vpair(v[1], v[2]), v[3], v[0]); }
"""


def instruction_sets() -> list[str]:
    if chosen := os.environ.get("CBP_BUILD_ISAS"):  # for scripts/, which need only some
        return chosen.split()
    target = sysconfig.get_platform()
    if sys.platform == "darwin":  # a universal Python would otherwise compile each header for both processors
        target = os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")
    if sys.maxsize < 2**32 or target == "win-arm64" or target.count("-arch") > 1:
        sys.exit("cbp is built for one 64-bit processor at a time, and on Windows for x86-64 only")
    if "x86_64" in target or "amd64" in target:
        return ["baseline", "avx2", "avx512"]
    return ["baseline", "neon"] if "aarch64" in target or "arm64" in target else ["baseline"]


def translate(name: str) -> Extension:
    source = Extension(f"cbp._kernels.{name}", [f"src_pyx/{name}.pyx"], py_limited_api=STABLE_ABI)
    return cythonize([source], build_dir=str(GENERATED), compiler_directives=DIRECTIVES, quiet=True)[0]


def variant(engine: Extension, isa: str, dtype: str) -> Extension:
    """A module of its own around the translated engine."""
    name = f"{isa}_{dtype}"
    translated = Path(engine.sources[0])
    wrapper = translated.with_name(f"{name}.c")
    text = (
        f"#define CBP_{isa.upper()}\n#define CBP_DOUBLE {int(dtype == 'float64')}\n"
        f'#define PyInit_engine PyInit_{name}\n#include "{translated.name}"\n'
    )
    if not wrapper.exists() or wrapper.read_text() != text:
        wrapper.write_text(text)
    depends = [path.as_posix() for path in (translated, *Path("src_pyx/machine/simd").glob("*.h"))]
    return Extension(f"cbp._kernels.{name}", [wrapper.as_posix()], depends=depends, py_limited_api=STABLE_ABI)


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def can_compile(self, text: str, ext: Extension, flags: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(text)
            try:
                self.compiler.compile(
                    [str(source)], folder, include_dirs=ext.include_dirs, extra_postargs=ext.extra_compile_args + flags
                )
            except CompileError:
                return False
        return True

    def build_extension(self, ext: Extension) -> None:
        compiler = "msvc" if self.compiler.compiler_type == "msvc" else "unix"
        isa, _, dtype = ext.name.rpartition(".")[2].partition("_")
        ext.extra_compile_args = FLAGS[compiler] + ISA_FLAGS[compiler].get(isa, [])
        ext.extra_compile_args += os.environ.get("CBP_BUILD_FLAGS", "").split()  # unlike CFLAGS, these override ours
        ext.include_dirs += ["src_pyx/machine", numpy.get_include()]
        if (isa, dtype) == ("avx512", "float32") and self.can_compile(BFLOAT16_PROBE, ext, BFLOAT16_FLAGS[compiler]):
            ext.extra_compile_args += BFLOAT16_FLAGS[compiler]
        ext.define_macros += [("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")]
        if STABLE_ABI:
            ext.define_macros += [("Py_LIMITED_API", "0x030B0000")]
        super().build_extension(ext)


engine = translate("engine")
variants = [variant(engine, isa, dtype) for isa in instruction_sets() for dtype in ("float32", "float64")]
setup(
    ext_modules=[translate("cbp_cpu"), *variants],
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if STABLE_ABI else {},
)
