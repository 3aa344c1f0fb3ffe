"""What would a job-training programme's participants have earned without it?

The source is a national survey (CPS), and the target is the control group of the National Supported
Work experiment. The controls' 1978 earnings are held back, and printed beside the estimates.

Data: LaLonde (1986) and Dehejia and Wahba (1999), from the causaldata package.
"""

import numpy as np
from causaldata import cps_mixtape, nsw_mixtape

import tlgee

COVARIATES = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]

survey = cps_mixtape.load_pandas().data
controls = nsw_mixtape.load_pandas().data.query("treat == 0")
held_back = controls["re78"].to_numpy(float)

# Few survey rows resemble the controls, so averaging over several splits steadies the answer.
transfer = tlgee.Transfer(n_repeats=5).fit(survey[COVARIATES], survey["re78"], controls[COVARIATES])
estimands = [tlgee.Mean(), tlgee.Quantile([0.5, 0.75])]
result = transfer.estimate(estimands)

table = result.to_frame()[["estimate", "lower", "upper"]]
table["held back"] = [held_back.mean(), *np.quantile(held_back, [0.5, 0.75])]
table["survey"] = transfer.estimate(estimands, method="source").params
print("1978 earnings of the NSW controls, in dollars, with 95% intervals")
print(table.round().astype(int).to_string(index_names=False))
