"""What a user of Bambi runs in place of `poolwise fit`: bambi_script.py DATA FORMULA."""

import sys

import arviz
import bambi
import pandas as pd

model = bambi.Model(sys.argv[2].replace("||", "|"), pd.read_csv(sys.argv[1]))
fit = model.fit(inference_method="nutpie", chains=4, progressbar=False)
names = [name for name in fit.posterior.data_vars if "|" not in name or name.endswith("_sigma")]
print(arviz.summary(fit, var_names=names))
