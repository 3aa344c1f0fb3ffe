#include "score/orthogonal.hpp"

namespace tlgee {

Score::Score(Indices own_rows, Index source_count, Vector outcomes, const std::vector<Term>& terms,
             Index repeats)
    : rows(std::move(own_rows)),
      sources(source_count),
      y(std::move(outcomes)),
      observed(Vector::Zero(y.size())),
      imputed(Matrix::Zero(size(), repeats)),
      mass(Vector::Zero(size())) {
  for (const Term& term : terms) {
    const Index columns = std::max<Index>(term.ratios.cols(), term.imputed ? repeats : 1);
    for_blocks(term.weights.size(), 32768, [&](Block block) {
      for (Index i = block.begin; i < block.end(); ++i) {
        const Index k = term.begin + i;
        const double weight = term.factor * term.weights(i) / double(columns);
        double sum = 0;
        for (Index r = 0; r < columns; ++r) {
          const double share = term.ratios.cols() > 0 ? weight * term.ratios(i, r) : weight;
          if (term.imputed) imputed(k, r) += share;
          sum += share;
        }
        if (!term.imputed) observed(k) += sum;
        mass(k) += sum;
      }
    });
  }
}

Score Score::observed_part() const {
  const Term own{0, 1, {observed.data(), observed.size()}, {nullptr, 0, 0}, false};
  return Score(rows.head(y.size()), sources, y, {own}, 0);
}

Vector Score::apply(VectorView values, MatrixView means) const {
  Vector result(size());
  for_blocks(size(), 32768, [&](Block block) {
    for (Index k = block.begin; k < block.end(); ++k) {
      result(k) = k < y.size() ? observed(k) * values(k) : 0;
      for (Index r = 0; r < imputed.cols(); ++r) result(k) += imputed(k, r) * means(k, r);
    }
  });
  return result;
}

void Score::at_most(const Imputations& imputations, Block block, const double* t,
                    double* out) const {
  const Index labelled = std::clamp<Index>(y.size() - block.begin, 0, block.size);
  for (Index k = 0; k < labelled; ++k) {
    out[k] = observed(block.begin + k) * double(y(block.begin + k) <= t[k]);
  }
  std::fill(out + labelled, out + block.size, 0.0);
  Vector cdf(block.size);
  for (Index r = 0; r < imputed.cols(); ++r) {
    imputations[r]->cdf(&rows(block.begin), t, block.size, cdf.data());
    for (Index k = 0; k < block.size; ++k) out[k] += imputed(block.begin + k, r) * cdf(k);
  }
}

}  // namespace tlgee
