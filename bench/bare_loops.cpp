// The least work that each kernel could do, on one thread, with every size known when compiling
// and the data in the best layout. bench/kernels.py builds this and compares the core with it.
#include <cstdint>
#include <cstring>

namespace {

#ifdef __AVX512F__
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Doubles = double __attribute__((vector_size(8 * kLanes), aligned(8)));
using Words = std::uint64_t __attribute__((vector_size(8 * kLanes)));

double total(Doubles values) {
  double sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += values[lane];
  return sum;
}

Doubles load(const double* at) { return *reinterpret_cast<const Doubles*>(at); }

}  // namespace

/// The gradient and Hessian of the dual for five columns, without its value or the weights.
extern "C" double newton_pass(const double* columns, long rows, const double* multiplier) {
  constexpr int r = 5;
  Doubles gradient[r] = {}, hessian[r][r] = {};
  for (long i = 0; i + kLanes <= rows; i += kLanes) {
    Doubles psi[r], z = Doubles{} + 1;
    for (int j = 0; j < r; ++j) z += multiplier[j] * (psi[j] = load(columns + j * rows + i));
    z = 1 / z;
    for (int j = 0; j < r; ++j) {
      gradient[j] += psi[j] *= z;
      for (int k = 0; k <= j; ++k) hessian[j][k] += psi[j] * psi[k];
    }
  }
  double sum = 0;
  for (int j = 0; j < r; ++j) {
    sum += total(gradient[j]);
    for (int k = 0; k <= j; ++k) sum += total(hessian[j][k]);
  }
  return sum;
}

/// Hashes a counter, looks four draws up in one table of 1,024, and adds them.
extern "C" double draws(const double* table, long count) {
  Words counter;
  for (int lane = 0; lane < kLanes; ++lane) counter[lane] = lane * 0x9e3779b97f4a7c15ULL;
  double sums[8] = {};
  alignas(64) std::uint16_t picks[1024];
  for (long done = 0; done < count; done += 1024) {
    for (int k = 0; k < 1024; k += 4 * kLanes) {
      Words z = counter += kLanes * 0x9e3779b97f4a7c15ULL;
      z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
      z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
      z = (z ^ (z >> 31)) & 0x03ff03ff03ff03ffULL;
      std::memcpy(picks + k, &z, sizeof z);
    }
    for (int k = 0; k < 1024; k += 8) {
      for (int chain = 0; chain < 8; ++chain) sums[chain] += table[picks[k + chain]];
    }
  }
  return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

/// The scores of least squares with ten terms.
extern "C" double scores(const double* x, long rows, const double* y, const double* theta,
                         double* out) {
  constexpr int p = 10;
  for (long i = 0; i + kLanes <= rows; i += kLanes) {
    Doubles residual = load(y + i);
    for (int j = 0; j < p; ++j) residual -= theta[j] * load(x + j * rows + i);
    for (int j = 0; j < p; ++j) {
      *reinterpret_cast<Doubles*>(out + j * rows + i) = residual * load(x + j * rows + i);
    }
  }
  return out[0];
}
