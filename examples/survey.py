"""A topline, a crosstab and a weight column from a volunteer sample.

    python examples/survey.py ADULTS.csv [--weights FILE]

ADULTS.csv has the adults of the US National Health and Nutrition Examination Survey, 2009-2012
(National Center for Health Statistics), with the columns of NHANESraw in Randall Pruim's R package
NHANES. The volunteers are made up: they are drawn from it by a rule that favours the young, women
and graduates. The survey is the reference, and its own answers are held back as a check.
"""

import argparse

import numpy as np
import pandas as pd

import tlgee

COVARIATES = ["Age", "Sex", "Race1", "Education"]
QUESTIONS = ["MaritalStatus", "HomeOwn", "Work", "Diabetes", "SleepTrouble", "PhysActive"]
QUESTIONS += ["Smoke100", "HealthGen", "Poverty", "BMI", "SleepHrsNight", "BPSysAve"]
DESIGN = {"weights": "WTINT2YR", "strata": "SDMVSTRA", "clusters": "SDMVPSU"}

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("adults", help="the survey, as a CSV file")
parser.add_argument("--weights", metavar="FILE", help="save the volunteers with their weights")
options = parser.parse_args()

survey = pd.read_csv(options.adults)
survey["WTINT2YR"] /= 2  # the weights are for two years each
scale = ["Excellent", "Vgood", "Good", "Fair", "Poor"]
survey["HealthGen"] = pd.Categorical(survey["HealthGen"], scale, ordered=True)
graduate, woman = survey["Education"] == "College Grad", survey["Sex"] == "female"
keenness = survey["WTINT2YR"] * np.exp(0.8 * graduate + 0.4 * woman - 0.025 * survey["Age"])
volunteers = survey.sample(3000, replace=True, weights=keenness, random_state=0)
volunteers, reference = volunteers[COVARIATES + QUESTIONS], survey[[*COVARIATES, *DESIGN.values()]]

transfer = tlgee.Transfer().fit(volunteers[COVARIATES], volunteers[QUESTIONS], reference, **DESIGN)
topline = transfer.estimate([tlgee.Share(), tlgee.Mean()])
print(topline.summary())

crosstab = transfer.estimate(tlgee.Share(), outcome="HealthGen", by=["Sex", "Race1"]).to_frame()
print(crosstab.pivot(index=["Sex", "Race1"], columns="level", values="estimate")[scale].round(2))

volunteers = volunteers.assign(weight=transfer.calibrated_weights())
print(volunteers["weight"].describe().round())
if options.weights:
    volunteers.to_csv(options.weights, index=False)

check = tlgee.Transfer().fit(reference, survey[QUESTIONS], reference, **DESIGN)
held_back = check.estimate([tlgee.Share(), tlgee.Mean()], "source").params
low, high = topline.conf_int().T
held = (low <= held_back) & (held_back <= high)
print(f"\nThe intervals hold {held.sum()} of the survey's own {len(held)} figures.")
