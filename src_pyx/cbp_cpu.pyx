"""Which instruction sets this process may use. Built with no special flags, so that it runs anywhere."""

from libc.stdint cimport uint32_t, uint64_t


cdef extern from "<simd/cpu.h>":
    bint HAS_NEON
    void read_cpuid(int leaf, int subleaf, uint32_t* registers)
    uint64_t saved_registers()

cdef enum:
    EAX, EBX, ECX


def instruction_sets():
    """The usable instruction sets, slowest first."""
    cdef uint32_t[4] highest, basic, extended
    cdef uint32_t fma_xsave_avx = 1 << 12 | 1 << 27 | 1 << 28
    # F and DQ are used; CD, BW and VL come with MSVC's /arch:AVX512.
    cdef uint32_t avx512 = 1U << 16 | 1U << 17 | 1U << 28 | 1U << 30 | 1U << 31
    cdef uint32_t avx2_bmi = 1 << 5 | 1 << 3 | 1 << 8  # MSVC's /arch:AVX2 may emit BMI1 and BMI2
    cdef uint64_t ymm_state = 0x06, zmm_state = 0xE6

    if HAS_NEON:
        return ("baseline", "neon")
    read_cpuid(0, 0, highest)
    if highest[<int>EAX] < 7:
        return ("baseline",)
    read_cpuid(1, 0, basic)
    read_cpuid(7, 0, extended)
    if basic[<int>ECX] & fma_xsave_avx != fma_xsave_avx or extended[<int>EBX] & avx2_bmi != avx2_bmi:
        return ("baseline",)
    if saved_registers() & ymm_state != ymm_state:
        return ("baseline",)
    if extended[<int>EBX] & avx512 != avx512 or saved_registers() & zmm_state != zmm_state:
        return ("baseline", "avx2")
    return ("baseline", "avx2", "avx512")
