// A tiny baseline module that tells which builds of the core this processor can run.
#include <pybind11/pybind11.h>

#if defined(_M_X64)
#include <intrin.h>
#elif defined(__x86_64__)
#include <cpuid.h>
#endif

namespace {

#if defined(_M_X64) || defined(__x86_64__)
struct Registers {
  unsigned eax, ebx, ecx, edx;
};

Registers cpuid(unsigned leaf) {
  Registers r{};
#if defined(_M_X64)
  __cpuidex(reinterpret_cast<int*>(&r), static_cast<int>(leaf), 0);
#else
  __get_cpuid_count(leaf, 0, &r.eax, &r.ebx, &r.ecx, &r.edx);
#endif
  return r;
}

/// The register states that the operating system saves.
unsigned saved_state() {
#if defined(_M_X64) && !defined(__clang__)
  return static_cast<unsigned>(_xgetbv(0));
#else
  unsigned low = 0, high = 0;
  __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
#endif
}

bool has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

int level() {
  constexpr unsigned fma_movbe_xsave_avx_f16c =
      1U << 12 | 1U << 22 | 1U << 27 | 1U << 28 | 1U << 29;
  constexpr unsigned bmi_avx2 = 1U << 3 | 1U << 5 | 1U << 8, lzcnt = 1U << 5;
  constexpr unsigned avx512_f_dq_cd_bw_vl = 1U << 16 | 1U << 17 | 1U << 28 | 1U << 30 | 1U << 31;
  if (!has(cpuid(1).ecx, fma_movbe_xsave_avx_f16c) || !has(saved_state(), 0x6)) return 0;
  if (!has(cpuid(7).ebx, bmi_avx2) || !has(cpuid(0x80000001).ecx, lzcnt)) return 0;
  return has(cpuid(7).ebx, avx512_f_dq_cd_bw_vl) && has(saved_state(), 0xe6) ? 2 : 1;
}
#else
int level() { return 0; }
#endif

}  // namespace

PYBIND11_MODULE(cpu, module) {
  module.def("level", &level, "0 for the baseline, 1 for x86-64-v3 and 2 for x86-64-v4.");
}
