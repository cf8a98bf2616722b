#!/usr/bin/env bash
# Checks that the kernels compile for Windows; nothing is run. Needs clang and gcc-mingw-w64-x86-64-win32.
# Usage: check-windows.sh FOLDER, where FOLDER holds Python.h and pyconfig.h from a Python for 64-bit Windows.
include=$(realpath "${1:?give the folder that holds the headers of a Windows Python}")
source "$(dirname "$0")/common.sh"

cd "$scratch/project"
python setup.py --quiet --version # translates the Cython
python -m pip install -q --target "$scratch/site" --platform win_amd64 --only-binary :all: numpy
flags=(-Isrc_pyx/machine "-I$include" "-I$scratch/site/numpy/_core/include" -DMS_WIN64 -DPy_LIMITED_API=0x030B0000)
flags+=(-DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION -mavx512f -mavx512dq -mfma)
for file in build/cython/src_pyx/{cbp_cpu,*_float??}.c; do
    x86_64-w64-mingw32-gcc -fsyntax-only -Wall -Werror "${flags[@]}" "$file"
done

# Microsoft's C library is not at hand, so Clang in its MSVC mode sees only the branches of our own headers.
cat > headers.c <<'END'
#include <simd/cpu.h>
#include <simd/vector.h>
#include <simd/machine.h>
void use(real *p, int64_t *n, uint32_t *registers) {
    vec v[LANES];
    for (int i = 0; i < LANES; i++) v[i] = vfma(vload(p), vsqrt(vsplat(i)), vshift_up(vshift_down(vload(p))));
    vtranspose(v);
    v[0] = vdot(vpair(v[0], v[1]), v[1], v[0]);
    vstore(p, vif_less(vmax(v[0], v[1]), vmin(v[0], v[1]), vor(v[0], v[1]), vif_equal(v[0], v[1], v[1], v[0])));
    prefetch(p), prefetch_far(p), prefetch_to_write(p), relax(), yield_core(), set_float_mode(get_float_mode());
    atomic_write(n, atomic_read(n) + atomic_add(n, 1) + atomic_replace(n, 0, 1) + saved_registers());
    read_cpuid(1, 0, registers);
}
END
# Clang declares _m_prefetchw in x86intrin.h, where Microsoft has it in intrin.h.
for target in "/DCBP_BASELINE" "/DCBP_AVX2 /arch:AVX2" "/DCBP_AVX512 /arch:AVX512"; do
    for double in 0 1; do
        # shellcheck disable=SC2086
        clang --driver-mode=cl /c /O2 /W4 /WX /fp:precise /volatile:ms /clang:-ffreestanding -Wno-unknown-pragmas \
            -mprfchw /FIx86intrin.h /Isrc_pyx/machine /DCYTHON_INLINE=__forceinline /DCBP_DOUBLE=$double $target headers.c
    done
done
echo "The kernels compile for Windows."
