# /// script
# requires-python = ">=3.11,<3.13"
# dependencies = ["nannyml==0.13.*", "statsmodels"]
# ///
"""NannyML's CBPE, which needs an older Python than tlgee does. monitoring.py runs it with uv.

It takes a folder with reference.pq and traffic.pq, then the metrics' names, and prints JSON.
"""

import json
import os
import sys
import time
from pathlib import Path

import pandas as pd

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"
import nannyml

folder, names = Path(sys.argv[1]), sys.argv[2:]
reference, traffic = (pd.read_parquet(folder / f"{part}.pq") for part in ("reference", "traffic"))

start = time.process_time()
estimator = nannyml.CBPE(
    y_pred_proba="predicted_probability",
    y_pred="prediction",
    y_true="employed",
    metrics=names,
    chunk_size=5000,
    problem_type="classification_binary",
).fit(reference)
table = estimator.estimate(traffic).filter(period="analysis").to_df()
seconds = time.process_time() - start

columns = [[table[name][key].tolist() for name in names] for key in ("value", "sampling_error")]
print(json.dumps([*columns, seconds]))
