#include "bindings/bindings.hpp"
#include "impute/cell_law.hpp"
#include "impute/imputation.hpp"
#include "impute/rank_law.hpp"
#include "impute/sample_law.hpp"
#include "impute/tilt.hpp"

namespace tlgee::bindings {

void bind_impute(py::module_& module) {
  bind_class<Law>(module, "Law")
      .def("atoms", &Law::atoms)
      .def(
          "quantiles",
          [](const Law& law, Index first_row, Eigen::Ref<const RowMajor<double>> levels) {
            RowMajor<double> out(levels.rows(), levels.cols());
            for_blocks(levels.rows(), 256, [&](Block block) {
              for (Index k = block.begin; k < block.end(); ++k) {
                law.quantiles(first_row + k, levels.row(k).data(), levels.cols(), &out(k, 0));
              }
            });
            return out;
          },
          ReleaseGil());
  bind_record<RankLaw, Law>(module, "RankLaw", &RankLaw::outcomes, &RankLaw::errors,
                            &RankLaw::location, &RankLaw::scale, &RankLaw::table)
      .def_readonly_static("LARGEST_SCORE", &RankLaw::kLargestScore);
  bind_record<CellLaw, Law>(module, "CellLaw", &CellLaw::outcomes, &CellLaw::starts,
                            &CellLaw::cumulative);
  bind_record<SampleLaw, Law>(module, "SampleLaw", &SampleLaw::outcomes, &SampleLaw::cumulative);

  module.def(
      "tilt",
      [](NodeTable outcomes, NodeTable chances, NodeTable s, double strength, double edge,
         bool with_law) {
        Tilted all = tilt(outcomes, chances, s, strength, edge, with_law);
        return std::tuple(std::move(all.log_normaliser), std::move(all.shift),
                          std::move(all.beyond), std::move(all.cumulative));
      },
      ReleaseGil());

  bind_class<Imputation>(module, "Imputation")
      .def(py::init([](std::shared_ptr<Law> law, bool independent, Index kappa,
                       std::uint64_t seed) {
        using Scheme = Imputation::Scheme;
        return Imputation(law, independent ? Scheme::independent : Scheme::stratified, kappa, seed);
      }))
      .def("noise", &Imputation::noise, ReleaseGil())
      .def("moments", &Imputation::moments, ReleaseGil())
      .def(
          "draws",
          [](const Imputation& self, Index begin, Index size) { return self.draws({begin, size}); },
          ReleaseGil())
      .def(
          "cdf",
          [](const Imputation& self, IndicesView rows, VectorView t) {
            Vector out(rows.size());
            for_blocks(rows.size(), 1024, [&](Block block) {
              self.cdf(rows.data() + block.begin, t.data() + block.begin, block.size,
                       &out(block.begin));
            });
            return out;
          },
          ReleaseGil());
}

}  // namespace tlgee::bindings
