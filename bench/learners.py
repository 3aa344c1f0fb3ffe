"""Coverage and width of the default learners, beside DoubleML and ppi-python on the same draws.

Width is the median interval's, over that of the efficient interval. The peers are about fifty times
slower, so they run on the first --peer-reps draws. With --known it runs the true nuisances instead,
and each true nuisance beside a wrong one.
"""

import argparse

import numpy as np

import tlgee
from tlgee.designs import DESIGNS


def figures(study, method, errors):
    """Return 'coverage / width' for each parameter."""
    widths = np.nanmedian(study.upper[method] - study.lower[method], axis=0) / (2 * 1.96 * errors)
    return [
        f"{c:.3f} / {w:.2f}"
        for c, w in zip(study.performance["coverage"][method], widths, strict=True)
    ]


def run(design, levels, reps, **options):
    estimands = [tlgee.Mean(), *map(tlgee.Quantile, levels)]
    truth = [design.mean(), *map(design.quantile, levels)]
    errors = np.array([design.mean_se(), *map(design.quantile_se, levels)])
    return tlgee.simulate(design.draw, estimands, truth, reps=reps, **options), errors


def defaults(args):
    import peers

    methods = [("DoubleML", peers.doubleml_mean), ("ppi-python", peers.ppi_mean)]
    print("| Design | Mean | Median | 0.9 quantile | DoubleML mean | ppi-python mean |")
    print("| --- " * 6 + "|")
    for name in args.names or DESIGNS:
        design = DESIGNS[name](args.size, args.size)
        study, errors = run(design, [0.5, 0.9] if design.continuous else [], args.reps)
        cells = [*figures(study, 0, errors), "", ""][:3]
        if args.peer_reps:
            study, errors = run(design, [], args.peer_reps, methods=methods)
            cells += figures(study, 0, errors) + figures(study, 1, errors)
        print("|", " | ".join([name, *cells]), "|", flush=True)


def known(args):
    wavy = DESIGNS["wavy"]
    ratios = {"true": wavy.ratio, "wrong": lambda X: np.exp(-X[:, 0]) / 1.2}
    laws = {"true": wavy.sample, "wrong": lambda X, size, rng: rng.normal(3, 2, (len(X), size))}
    print("| Ratio | Law of Y | n = m | Mean | Median | RMSE of the mean | RMSE of the median |")
    print("| --- " * 7 + "|")
    cases = [("true", "true", args.size, args.reps)]
    cases += [
        (*pair, size, args.reps // 20)
        for pair in [("wrong", "true"), ("true", "wrong")]
        for size in (args.size, 16 * args.size)
    ]
    for ratio, law, size, reps in cases:
        transfer = tlgee.Transfer(
            ratio=tlgee.KnownRatio(ratios[ratio]),
            imputer=tlgee.SamplerImputer(laws[law]),
            kappa=100,
        )
        study, errors = run(wavy(size, size), [0.5], reps, transfer=transfer)
        cells = [*figures(study, 0, errors), *(f"{x:.3f}" for x in study.performance["rmse"][0])]
        print("|", " | ".join([ratio, law, f"{size:,}", *cells]), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(DESIGNS))
    parser.add_argument("--size", type=int, default=2000, help="rows in each sample")
    parser.add_argument("--reps", type=int, default=1000)
    parser.add_argument("--peer-reps", type=int, default=40)
    parser.add_argument("--known", action="store_true")
    arguments = parser.parse_args()
    (known if arguments.known else defaults)(arguments)
