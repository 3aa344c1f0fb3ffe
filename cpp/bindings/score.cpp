#include "bindings/bindings.hpp"
#include "score/column_sums.hpp"
#include "score/custom_equation.hpp"
#include "score/mean_equation.hpp"
#include "score/offset_equation.hpp"
#include "score/quantile_equation.hpp"
#include "score/serial_correlation.hpp"

namespace tlgee::bindings {
namespace {

using Columns = py::array_t<double, py::array::f_style>;

/// Holds a Python object in a way that threads without the GIL can copy and drop.
std::shared_ptr<py::object> share(py::object object) {
  return {new py::object(std::move(object)), [](py::object* held) {
            const py::gil_scoped_acquire held_gil;
            delete held;
          }};
}

/// `function(begin, size, y, theta)` returns a matrix with a line for each entry of y.
Integrand python_integrand(py::object function, Index width) {
  auto evaluate = [held = share(std::move(function)), width](
                      Block rows, MatrixView y, const Vector& theta, const Integrand::Use& use) {
    const py::gil_scoped_acquire held_gil;
    py::array_t<double> outcomes(y.size());
    Matrix::Map(outcomes.mutable_data(), y.rows(), y.cols()) = y;
    py::array_t<double> values = (*held)(rows.begin, rows.size, outcomes, Vector(theta));
    if (values.ndim() != 2 || values.shape(0) != y.size() || values.shape(1) != width) {
      throw InputError("The function changed the shape of its result.");
    }
    // A view with odd steps, such as a broadcast one, is copied.
    if (!(values.flags() & (py::array::c_style | py::array::f_style)))
      values = values.attr("copy")();
    const bool by_rows = values.flags() & py::array::c_style;
    use(strided(values.data(), y.size(), width, by_rows ? width : 1, by_rows ? 1 : y.size()));
  };
  return {std::move(evaluate), width, false};
}

}  // namespace

void bind_score(py::module_& module) {
  module.def("power_sums", &power_sums, ReleaseGil());
  module.def("compute_variance_ratios", &compute_variance_ratios, ReleaseGil());
  module.def("estimate_long_run_variance", &estimate_long_run_variance, ReleaseGil());
  bind_class<Score>(module, "Score")
      .def(py::init([](Indices rows, Index sources, Vector y,
                       const std::vector<std::tuple<Index, double, Columns, Columns, bool>>& given,
                       Index repeats) {
        std::vector<Score::Term> terms;
        for (const auto& [begin, factor, weights, ratios, imputed] : given) {
          terms.push_back({begin,
                           factor,
                           {weights.data(), weights.size()},
                           {ratios.data(), ratios.shape(0), ratios.shape(1)},
                           imputed});
        }
        const py::gil_scoped_release released;
        return Score(std::move(rows), sources, std::move(y), terms, repeats);
      }))
      .def_readonly("mass", &Score::mass)
      .def_readonly("observed", &Score::observed)
      .def("apply", &Score::apply, ReleaseGil())
      .def(
          "at_most",
          [](const Score& score, const Imputations& imputations, double t) {
            Vector out(score.size());
            const Vector thresholds = Vector::Constant(1024, t);
            for_blocks(score.size(), thresholds.size(), [&](Block block) {
              score.at_most(imputations, block, thresholds.data(), &out(block.begin));
            });
            return out;
          },
          ReleaseGil());

  bind_class<Integrand>(module, "Integrand")
      .def(py::init<>())
      .def(py::init(&python_integrand))
      .def_static("compiled",
                  [](const py::capsule& function, RowMajor<double> covariates, double y,
                     const Vector& theta) {
                    return compiled_integrand(
                        reinterpret_cast<CompiledMoment>(function.get_pointer()),
                        PyCapsule_GetContext(function.ptr()), std::move(covariates), y, theta);
                  })
      .def(
          "values",
          [](const Integrand& self, Index begin, MatrixView y, const Vector& theta) {
            Matrix result;
            self.evaluate({begin, y.rows()}, y, theta,
                          [&](const StridedView& values) { result = values; });
            return result;
          },
          ReleaseGil())
      .def_readonly("width", &Integrand::width);

  bind_class<Equation>(module, "Equation")
      .def("scores", &Equation::scores, ReleaseGil())
      .def("jacobian", &Equation::jacobian, ReleaseGil())
      .def("mix_sources", &Equation::mix_sources, ReleaseGil());
  bind_class<MeanEquation, Equation>(module, "MeanEquation")
      .def(py::init<std::string, Vector, Vector, Matrix, Matrix>())
      .def_static("link", &MeanEquation::link);
  bind_class<QuantileEquation, Equation>(module, "QuantileEquation")
      .def(py::init<std::shared_ptr<const Score>, Imputations, Matrix, double, double, double>());
  bind_class<OffsetEquation, Equation>(module, "OffsetEquation")
      .def(py::init<std::shared_ptr<Equation>, Matrix>());
  bind_class<Interpolation>(module, "Interpolation")
      .def(py::init<Vector, std::vector<Matrix>, std::vector<bool>>());
  bind_class<CustomEquation, Equation>(module, "CustomEquation")
      .def(py::init<std::shared_ptr<const Score>, Imputations, Interpolation, Integrand, Integrand,
                    bool>());
}

}  // namespace tlgee::bindings
