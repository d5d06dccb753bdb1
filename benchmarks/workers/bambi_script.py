"""What a user of Bambi runs in place of `poolwise fit`: bambi_script.py DATA FORMULA."""

import sys

import arviz
import bambi
import pandas as pd

model = bambi.Model(sys.argv[2].replace("||", "|"), pd.read_csv(sys.argv[1]))
print(arviz.summary(model.fit(inference_method="nutpie", chains=4, progressbar=False)))
