"""Estimates and intervals for an unlabelled target, from a labelled source with shifted covariates.

The method is that of Yan and Chen (2024), "Transfer Learning with General Estimating Equations".
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tlgee import el
from tlgee._config import __version__, show_config
from tlgee.data.margins import Margins
from tlgee.errors import ConvergenceError, InputError, OverlapError, TlgeeError
from tlgee.estimands.effect import Effect
from tlgee.estimands.mean import Mean
from tlgee.estimands.moment import Moment
from tlgee.estimands.regressions import GLM, IV, OLS, QuantileRegression
from tlgee.estimands.summaries import Cdf, Quantile, Variance
from tlgee.estimands.survey import Gini, Share, Total
from tlgee.inference.result import Result
from tlgee.nuisance.density_imputer import DensityRatioImputer
from tlgee.nuisance.kernel_imputer import KernelImputer
from tlgee.nuisance.learners import Network, Sieve
from tlgee.nuisance.plugged_imputer import ModelImputer
from tlgee.nuisance.plugged_ratio import ClassifierRatio
from tlgee.nuisance.ratio import DivergenceRatio, KnownRatio
from tlgee.nuisance.sampler import SamplerImputer
from tlgee.transfer import Transfer

if TYPE_CHECKING:
    from tlgee import designs, metrics, plot, simulation
    from tlgee.simulation import simulate
    from tlgee.studies.backtest import backtest
    from tlgee.studies.monitor import monitor

# These load on first use, which keeps `import tlgee` short for each worker of a simulation.
_LAZY = {
    "backtest": "tlgee.studies.backtest",
    "simulate": "tlgee.simulation",
    "monitor": "tlgee.studies.monitor",
    "designs": None,
    "metrics": None,
    "plot": None,
    "simulation": None,
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'tlgee' has no attribute {name!r}")
    module = _LAZY[name]
    return getattr(import_module(module), name) if module else import_module(f"tlgee.{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})


__all__ = [
    "GLM",
    "IV",
    "OLS",
    "Cdf",
    "ClassifierRatio",
    "ConvergenceError",
    "DensityRatioImputer",
    "DivergenceRatio",
    "Effect",
    "Gini",
    "InputError",
    "KernelImputer",
    "KnownRatio",
    "Margins",
    "Mean",
    "ModelImputer",
    "Moment",
    "Network",
    "OverlapError",
    "Quantile",
    "QuantileRegression",
    "Result",
    "SamplerImputer",
    "Share",
    "Sieve",
    "TlgeeError",
    "Total",
    "Transfer",
    "Variance",
    "__version__",
    "backtest",
    "designs",
    "el",
    "metrics",
    "monitor",
    "plot",
    "show_config",
    "simulate",
    "simulation",
]
