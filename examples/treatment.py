"""Two treatment effects: a trial's, carried to other people, and one from a cohort study.

Data, from the causaldata package: the National Supported Work experiment and the Current Population
Survey (LaLonde, 1986; Dehejia and Wahba, 1999), and NHEFS (Hernán and Robins, 2020).
"""

from causaldata import cps_mixtape, nhefs_complete, nsw_mixtape

import tlgee

# What would job training do for the 1978 earnings of the nation's young Black men on low pay?
trial = nsw_mixtape.load_pandas().data
nation = cps_mixtape.load_pandas().data.query("black == 1 and age <= 45 and re75 < 5000")
covariates = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]
# The trial has nobody like some of them, so those are left out for both arms.
transfer = tlgee.Transfer(overlap="trim", n_repeats=5)
transfer.fit(trial, trial["re78"], nation, covariates=covariates, treatment="treat")
in_the_trial = transfer.estimate({"in the trial": tlgee.Effect()}, method="source")
carried = transfer.estimate({"earnings": tlgee.Mean(), "effect": tlgee.Effect()})
print(in_the_trial.summary(), carried.summary(), sep="\n\n", end="\n\n")

# How much weight, in kg, does quitting smoking add? Nobody was randomised.
cohort = nhefs_complete.load_pandas().data
confounders = [
    "sex",
    "race",
    "age",
    "education",
    "smokeintensity",
    "smokeyrs",
    "exercise",
    "active",
    "wt71",
]
transfer = tlgee.Transfer(n_repeats=5)
transfer.fit(cohort, cohort["wt82_71"], "all", covariates=confounders, treatment="qsmk")
quitting = transfer.estimate(tlgee.Effect())
print(quitting.summary())

hidden = transfer.sensitivity(tlgee.Effect(), s=lambda gain: gain.clip(-15, 20))
print(f"\nHidden confounding would explain it from a tilt of {hidden.tipping_point(0):.3f} per kg.")
