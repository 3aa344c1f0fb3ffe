// Covariates as the learners see them: centred, scaled, tamed in the tails, and binned.
#pragma once

#include <memory>
#include <vector>

#include "support/types.hpp"

namespace tlgee {

using Bin = std::uint16_t;

/// How one feature is made from one covariate.
struct Encoding {
  enum Kind : int { number, missing, category };

  Kind kind = number;
  Index covariate = 0;

  // A number x becomes (x - centre) / scale, which grows only logarithmically outside [low, high].
  // A missing one becomes 0, and another column says that it is missing.
  double centre = 0, scale = 1;
  float low = 0, high = 0;
  std::vector<float> knots;    ///< Bin b holds the values from knots[b - 1] up to below knots[b].
  std::vector<float> middles;  ///< The mean value in each bin.

  /// Each level's bin, and last that of a missing level. Bin 0 pools the rare levels; the others
  /// are in order of frequency.
  std::vector<Bin> level_bins;

  Index bins = 0;
};

class BinnedFeatures {
 public:
  struct Column {
    Encoding encoding;
    Singles values;  ///< Empty for a category.
    std::vector<Bin> bins;
  };

  /// Chooses encodings from two samples, stacked with the first's rows on top. `levels` has the
  /// number of levels of each covariate, or 0 for a number. Constant covariates get no column.
  /// The covariates listed as `untamed` stay linear far into their tails.
  static std::vector<Encoding> plan(MatrixView covariates, Index first_rows,
                                    const std::vector<Index>& levels,
                                    const std::vector<Index>& untamed = {});

  BinnedFeatures(MatrixView covariates, const std::vector<Encoding>& encodings);

  Index rows() const { return rows_; }
  Index width() const { return static_cast<Index>(columns_.size()); }
  const Column& operator[](Index j) const { return *columns_[j]; }
  bool is_category(Index j) const { return columns_[j]->encoding.kind == Encoding::category; }

  BinnedFeatures take(const Indices& rows) const;

  /// These columns, then the other's. Nothing is copied.
  BinnedFeatures join(const BinnedFeatures& other) const;

  /// A matrix with a row of numbers for each row: scaled to unit variance, with indicators for
  /// the most frequent levels.
  RowMajor<float> dense() const;

 private:
  BinnedFeatures(Index rows, Index width) : rows_(rows), columns_(width) {}

  Index rows_;
  std::vector<std::shared_ptr<const Column>> columns_;
};

}  // namespace tlgee
