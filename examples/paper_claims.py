"""Check two claims of Yan and Chen (2024) by simulation.

1. DRW-MI's empirical likelihood ratio at the truth is χ², and DRW's is not.
2. When both nuisances are poorly fitted, DRW-MI has the least bias.
"""

import argparse

import numpy as np
from scipy import stats

import tlgee
from tlgee import designs


def likelihood_ratio(reps: int, n_jobs: int, plot: str | None) -> None:
    design = designs.wavy(n=1000, m=1000)
    study = tlgee.simulate(
        design.draw,
        tlgee.Mean(),
        design.mean(),
        reps=reps,
        methods=["drw-mi", "drw"],
        n_jobs=n_jobs,
    )
    law = stats.chi2(1)
    print(f"1. The EL statistic at the truth: default learners, {reps:,} replications")
    print(f"{'':8}{'mean':>8}{'95% point':>12}{'above 3.84':>12}{'KS p-value':>12}")
    print(f"{'chi2(1)':8}{law.mean():8.2f}{law.ppf(0.95):12.2f}{0.05:12.3f}")
    for method, values in zip(study.methods, study.el_statistics, strict=True):
        print(
            f"{method:8}{values.mean():8.2f}{np.quantile(values, 0.95):12.2f}"
            f"{np.mean(values > law.ppf(0.95)):12.3f}{stats.kstest(values, law.cdf).pvalue:12.2g}"
        )
    if plot:
        study.plot_statistic().figure.savefig(plot)


def bias(reps: int, n_jobs: int) -> None:
    methods = ["drw-mi", "drw", "mi"]
    print(f"\n2. Bias (its standard error) when both sieves are too small: {reps:,} replications")
    print(f"{'design':8}{'terms':>6}" + "".join(f"{method:>17}" for method in methods))
    for design in [designs.wavy, designs.steps]:
        for terms in [1, 2, 3]:
            sieve = tlgee.Sieve(size=terms)
            poor = tlgee.Transfer(
                ratio=tlgee.DivergenceRatio(sieve), imputer=tlgee.DensityRatioImputer(sieve)
            )
            table = tlgee.simulate(
                design.draw,
                tlgee.Mean(),
                design.mean(),
                reps=reps,
                transfer=poor,
                methods=methods,
                n_jobs=n_jobs,
            ).performance
            cells = zip(table["bias"].flat, table["bias_se"].flat, strict=True)
            print(f"{design.name:8}{terms:6}" + "".join(f"{b:9.3f} ({se:.3f})" for b, se in cells))
    print(
        "DRW-MI's bias is bounded by the product of the two fits' errors. It gains nothing\n"
        "where both miss the same feature, as one term must in steps."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Check two claims of Yan and Chen (2024).")
    parser.add_argument(
        "--reps", type=int, default=2400, help="for claim 1; claim 2 uses an eighth"
    )
    parser.add_argument("--jobs", type=int, default=-1, help="workers; the default is all cores")
    parser.add_argument("--plot", metavar="FILE", help="save the quantile plot of claim 1")
    options = parser.parse_args()
    likelihood_ratio(options.reps, options.jobs, options.plot)
    bias(max(options.reps // 8, 2), options.jobs)
