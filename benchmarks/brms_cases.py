"""One case for each kind of model that only brms, among the peers, can fit."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd

from benchmarks import simulated, structured
from benchmarks.case import Case, public

_USUAL = {"Intercept": "normal(0, 5)", "coef": "normal(0, 2)"}
_GROUPED = _USUAL | {"sd": "normal(0, 1)"}
_NORMAL = _GROUPED | {"sigma": "normal(0, 2)"}


def _of(owner: str, priors: dict[str, str]) -> dict[str, str]:
    return {f"{owner}~{key}": prior for key, prior in priors.items()}


def _table(source: str, **columns: str) -> Callable[[], pd.DataFrame]:
    """Only these columns of a public table, each as `DataFrame.eval` computes it."""

    def load() -> pd.DataFrame:
        data = public(source)().rename(columns=lambda name: name.replace(".", "_"))
        table = pd.DataFrame({name: data.eval(text) for name, text in columns.items()})
        return table.astype(dict.fromkeys(table.select_dtypes(bool), int))

    return load


def _case(
    formula: str,
    brms: str,
    load: Callable[[], pd.DataFrame],
    priors: dict[str, str],
    family: str = "gaussian",
) -> Case:
    return Case(formula, load, family, {"priors": priors}, bambi=None, brms=brms)


def _structured(
    make: Callable[[int, np.random.Generator], structured.Problem],
    size: int,
    formula: str,
    brms: str,
    priors: dict[str, str],
    family: str = "gaussian",
) -> Case:
    problem = cache(lambda: make(size, np.random.default_rng(simulated.SEED)))
    return Case(
        formula,
        lambda: problem().data,
        family,
        {"priors": priors},
        bambi=None,
        brms=brms,
        tables=lambda: problem().options["tables"],
    )


_SEVERAL = {
    "sigma_formula": _case(
        "y ~ x + (1 | p | school); sigma ~ x + (1 | p | school)",
        "bf(y ~ x + (1 | p | school), sigma ~ x + (1 | p | school))",
        _table("nlme::bdf", y="langPOST / 10 - 4", x="(IQ_verb - 12) / 2", school="schoolNR"),
        _GROUPED | _of("sigma", _GROUPED) | {"cor": "lkj(1)"},
    ),
    "hurdle": _case(
        "count ~ depth + (1 | year); hu ~ depth + (1 | year)",
        "bf(count ~ depth + (1 | year), hu ~ depth + (1 | year), family = hurdle_poisson)",
        _table(
            "COUNT::fishing", count="totabund // 100", depth="meandepth / 1000 - 2", year="year"
        ),
        _GROUPED | _of("hu", _GROUPED),
        "hurdle_poisson",
    ),
    "categorical": _case(
        "home ~ treated + time + (1 | id)",
        "bf(home ~ treated + time + (1 | p | id), family = categorical)",
        lambda: (
            _table("multgee::housing", home="y", treated="sec", time="time / 12 - 1", id="id")()
            .dropna()
            .assign(home=lambda d: d.home.map({0: "a", 1: "b", 2: "c"}))
        ),
        _of("home[b]", _GROUPED) | _of("home[c]", _GROUPED) | {"cor": "lkj(1)"},
        "categorical",
    ),
    "weibull": _case(
        "time | cens(ended) ~ treated + (1 | id)",
        "bf(time | cens(ended) ~ treated + (1 | id), family = weibull)",
        lambda: _table(
            "survival::diabetic", time="time / 50", seen="status", treated="trt", id="id"
        )().assign(ended=lambda d: np.where(d.seen, "none", "right")),
        _GROUPED | {"shape": "gamma(2, 1)"},
        "weibull",
    ),
    "two_responses": _case(
        "mvbind(lang, arith) ~ x + (1 | p | school)",
        "bf(mvbind(lang, arith) ~ x + (1 | p | school)) + set_rescor(TRUE)",
        _table(
            "nlme::bdf",
            lang="langPOST / 10 - 4",
            arith="aritPOST / 7 - 3",
            x="(IQ_verb - 12) / 2",
            school="schoolNR",
        ),
        _of("lang", _GROUPED) | _of("arith", _GROUPED) | {"sigma": "normal(0, 2)", "cor": "lkj(1)"},
    ),
}

_STRUCTURED = {
    "pedigree": _structured(
        structured.animal_model,
        400,
        "y ~ female + age + (1 | gr(id, pedigree=kin))",
        "list(formula = bf(y ~ female + age + (1 | gr(id, cov = A))),"
        ' data2 = list(A = kinship("kin")))',
        _NORMAL,
    ),
    "map": _structured(
        structured.disease_map,
        200,
        "y ~ x + offset(log(E)) + car(borders, area)",
        'list(formula = bf(y ~ x + offset(log(E)) + car(W, area, "bym2"), family = poisson),'
        ' data2 = list(W = adjacency("borders")))',
        _GROUPED,
        "poisson",
    ),
    "tree": _structured(
        structured.phylogeny,
        200,
        "y ~ x + (1 | gr(species, tree=tree))",
        "list(formula = bf(y ~ x + (1 | gr(species, cov = A))),"
        ' data2 = list(A = shared_branches("tree")))',
        _NORMAL,
    ),
    "autocorrelation": _case(
        "y ~ week + (1 | cow) + ar(visit, cow)",
        "bf(y ~ week + (1 | cow) + ar(visit, cow, cov = TRUE))",
        lambda: _table("nlme::Milk", y="protein", week="Time / 10 - 1", cow="Cow")().assign(
            visit=lambda d: d.groupby("cow").cumcount()
        ),
        _NORMAL,
    ),
    "smooth": _case(
        "y ~ s(x) + (1 | chick)",
        "bf(y ~ s(x) + (1 | chick))",
        _table("datasets::ChickWeight", y="log(weight)", x="Time / 10 - 1", chick="Chick"),
        {"Intercept": "normal(0, 5)", "sigma": "normal(0, 2)"},
    ),
}

_NONLINEAR = {
    "growth_curve": _case(
        "y ~ top / (1 + exp((middle - day) / width));"
        " top ~ 1 + (1 | plot); middle ~ 1 + (1 | plot); width ~ 1",
        "bf(y ~ top / (1 + exp((middle - day) / width)),"
        " top ~ 1 + (1 | plot), middle ~ 1 + (1 | plot), width ~ 1, nl = TRUE)",
        _table("nlme::Soybean", y="weight / 10", day="Time / 50", plot="Plot"),
        _of("top", {"Intercept": "normal(2, 1)", "sd": "normal(0, 1)"})
        | _of("middle", {"Intercept": "normal(1, 0.5)", "sd": "normal(0, 0.5)"})
        | {"width~Intercept": "normal(0.2, 0.05)", "sigma": "normal(0, 1)"},
    ),
    "monotonic": _case(
        "y ~ mo(schooling) + age",
        "bf(y ~ mo(schooling) + age)",
        lambda: (
            _table(
                "carData::SLID", y="log(wages)", schooling="education // 4", age="age / 20 - 2"
            )()
            .dropna()
            .astype({"schooling": int})
        ),
        _USUAL | {"sigma": "normal(0, 2)"},
    ),
    "missing_predictor": _case(
        "diabetic ~ glucose + mi(skin); skin | mi() ~ age",
        "bf(diabetic ~ glucose + mi(skin), family = bernoulli)"
        " + bf(skin | mi() ~ age, family = gaussian) + set_rescor(FALSE)",
        _table(
            "MASS::Pima.tr2",
            diabetic="type == 'Yes'",
            glucose="glu / 30 - 4",
            skin="skin / 10 - 3",
            age="age / 10 - 3",
        ),
        _USUAL | _of("skin", _USUAL) | {"sigma(skin)": "normal(0, 2)"},
        "bernoulli",
    ),
}

BRMS_CASES = _SEVERAL | _STRUCTURED | _NONLINEAR
