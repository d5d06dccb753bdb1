"""One default fit by poolwise, after an untimed one that compiles or loads its kernels."""

from pathlib import Path

import pandas as pd
from protocol import JOB, finish, now, start_clock

import poolwise as pw

REHEARSAL_ROWS = 20_000

data = pd.read_pickle("table.pickle")
tables = {
    path.stem: path.read_text() if path.suffix == ".nwk" else pd.read_csv(path)
    for path in Path("tables").iterdir()
}
arguments = {"family": JOB["family"], "tables": tables, "progress": False, **JOB["options"]}
rehearsal = data.sample(min(len(data), REHEARSAL_ROWS), random_state=0)
pw.fit(JOB["formula"], rehearsal, seed=0, **arguments).summary()

start = start_clock()
fit = pw.fit(JOB["formula"], data, seed=JOB["seed"], **arguments)
summary = fit.summary()
seconds = now() - start

finish(
    pd.DataFrame({name: fit.draws(name).ravel() for name in summary.index}),
    ["poolwise", "numba", "numpy"],
    seconds=seconds,
    chains=len(fit.draws(summary.index[0])),
    converged=bool(fit.converged),
)
