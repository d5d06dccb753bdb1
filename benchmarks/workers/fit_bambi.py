"""One chain of nutpie on a Bambi model, after an untimed call that fills the compilers' caches."""

import contextlib
import re

import bambi
import numpy as np
import nutpie
import pandas as pd
from protocol import JOB, finish, now, start_clock

DRAWS = 4000  # as many as Bambi's four chains keep
POLL_SECONDS = 0.02


def compile_model(data):
    """The model, compiled to store only population-level parameters, and their names."""
    arguments = {"formula": JOB["formula"].replace("||", "|"), "family": JOB["family"]}
    arguments |= JOB["bambi"]
    formula = bambi.Formula(*np.atleast_1d(arguments.pop("formula")).tolist())
    model = bambi.Model(formula, data, noncentered=not JOB.get("centred"), **arguments)
    model.build()
    graph = model.backend.model
    free = [variable.name for variable in graph.free_RVs]
    names = [name for name in free if "|" not in name or name.endswith("_sigma")]
    return model, nutpie.compile_pymc_model(graph, var_names=names), names


def sample(compiled, deadline):
    """The posterior and the time at which warm-up ended. Past the deadline, a few draws will do."""
    progress = {"draws": 0}

    def watch(chains):
        if not chains[0].tuning and chains[0].finished_draws:
            progress.setdefault("warm", (now(), chains[0].finished_draws))
            progress["draws"] = chains[0].finished_draws - progress["warm"][1]

    sampler = nutpie.sample(
        compiled,
        draws=DRAWS,
        chains=1,
        cores=1,
        seed=JOB["seed"],
        adaptation=JOB.get("adaptation", "diag"),
        save_warmup=False,
        progress_bar=False,
        progress_callback=watch,
        progress_rate=int(1000 * POLL_SECONDS),
        blocking=False,
    )
    while now() < deadline or progress["draws"] < JOB["least_draws"]:
        with contextlib.suppress(TimeoutError):
            return sampler.wait(timeout=POLL_SECONDS).posterior, progress.get("warm", [None])[0]
    return sampler.abort().posterior, progress["warm"][0]


def as_columns(posterior, names):
    """One column for each scalar, under poolwise's name for it."""
    for name in names:
        values = posterior[name].isel(chain=0)
        label = re.sub(r"(.*)_sigma$", r"sd(\1)", re.sub(r"^1\|", "Intercept|", name))
        if values.ndim == 1:
            yield label, values.to_numpy()
        else:
            for level, column in values.to_pandas().items():
                yield f"{label}[{level}]", column.to_numpy()


def uncentre(draws, model):
    """Bambi samples the intercept at the predictors' means, and reports it at zero."""
    if "Intercept" not in draws:
        return draws
    design = model.parameters[model.family.likelihood.parent].design.common
    means = design.as_dataframe().drop(columns="Intercept").mean()
    return draws.assign(Intercept=draws.Intercept - draws[means.index] @ means)


data = pd.read_csv("table.csv")
if JOB["family"] == "ordinal":
    response = JOB["formula"].split()[0]
    data[response] = pd.Categorical(data[response], ordered=True)
nutpie.sample(compile_model(data)[1], draws=2, tune=10, chains=1, maxdepth=2, progress_bar=False)

start = start_clock()
model, compiled, names = compile_model(data)
built = now()
posterior, warm = sample(compiled, built + JOB["budget"])
end = now()

finish(
    uncentre(pd.DataFrame(dict(as_columns(posterior, names))), model),
    ["bambi", "pymc", "nutpie"],
    seconds=end - start,
    building_seconds=built - start,
    drawing_seconds=end - (warm or built),
)
