"""The models and data that are timed: `pw.fit(**CASES[name].arguments())` fits one."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks import simulated
from benchmarks.brms_cases import BRMS_CASES
from benchmarks.case import Case, public


def _bundled(name: str) -> pd.DataFrame:
    from poolwise.data import datasets

    return datasets.load(name)


_RISKS = ["Pregnancies", "Glucose", "BloodPressure", "SkinThickness", "Insulin", "BMI"]
_RISKS += ["DiabetesPedigreeFunction", "Age"]


def _diabetes() -> pd.DataFrame:
    """The training rows, with zeros that mean "missing" set to the median, scaled to sd 0.5."""
    data = _bundled("diabetes")
    data = data.assign(**{c: data[c].mask(data[c] == 0, data[c].median()) for c in _RISKS[1:]})
    train = data[data.split == "train"]
    return train.assign(**{c: (train[c] - train[c].mean()) / (2 * train[c].std()) for c in _RISKS})


def _vaccine_trials() -> pd.DataFrame:
    """Log risk ratios of tuberculosis, and their standard errors, in 13 trials of BCG."""
    data = public("HSAUR::BCG")()
    ratio = (data.BCGTB / data.BCGVacc) / (data.NoVaccTB / data.NoVacc)
    variance = 1 / data.BCGTB - 1 / data.BCGVacc + 1 / data.NoVaccTB - 1 / data.NoVacc
    return data.assign(effect=np.log(ratio), error=np.sqrt(variance))


# The product is a column because Bambi misfits `a:c` as a group slope. rstanarm forbids a `b`.
_MAXIMAL = "y ~ a + c + ac + (a + c + ac | subject) + (a + c + ac | item)"
_LOGISTIC = "y ~ x + treated + (1 | group)"
_CROSSED = "y ~ x + (1 | user) + (1 | item)"
_SLEEP = "Reaction ~ Days + (Days | Subject)"

# Fitted by every peer.
CASES = {
    "weight_gain": Case("gain ~ week + (week || woman)", partial(_bundled, "weight_gain")),
    "diabetes": Case(f"Outcome ~ {' + '.join(_RISKS)}", _diabetes, "bernoulli"),
    "sleepstudy": Case(_SLEEP, public("lme4::sleepstudy")),
    "radon": Case(
        "log_radon ~ basement + uranium + (1 | county)",
        public("HLMdiag::radon", log_radon=lambda d: d["log.radon"]),
    ),
    "grouseticks": Case(
        "TICKS ~ YEAR + cHEIGHT + (1 | INDEX) + (1 | BROOD) + (1 | LOCATION)",
        public("lme4::grouseticks", YEAR=lambda d: "y" + d.YEAR.astype(str)),
        "poisson",
    ),
    "verbagg": Case(
        "y ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)",
        public("lme4::VerbAgg", y=lambda d: (d.r2 == "Y").astype(int)),
        "bernoulli",
    ),
    "chem97": Case("score ~ gcsecnt + gender + (1 | lea) + (1 | school)", public("mlmRev::Chem97")),
    "insteval": Case("y ~ service + (1 | s) + (1 | d) + (1 | dept)", public("lme4::InstEval")),
    "movielens": Case("rating ~ 1 + (1 | userId) + (1 | movieId)", public("dslabs::movielens")),
    "star": Case("math ~ cltype + gr + (1 | id) + (1 | tch) + (1 | sch)", public("mlmRev::star")),
    "maximal": Case(_MAXIMAL, partial(simulated.maximal, binary=False)),
    "maximal_binary": Case(_MAXIMAL, partial(simulated.maximal, binary=True), "bernoulli"),
    "many_predictors": Case(
        f"y ~ {' + '.join(f'x{index}' for index in range(100))} + (1 | group)",
        simulated.many_predictors,
    ),
    "rare_events": Case(_LOGISTIC, partial(simulated.logistic, 20_000, 200, -5.5), "bernoulli"),
}

# One real data set for each further family and term, fitted by Bambi alone.
FAMILY_CASES = {
    "negative_binomial": Case(
        "y ~ lbase * trt + lage + V4 + (1 | subject)",
        public("MASS::epil"),
        "negative_binomial",
        bambi={"family": "negativebinomial"},
    ),
    "student_t": Case(_SLEEP, public("lme4::sleepstudy"), "student_t", bambi={"family": "t"}),
    "lognormal": Case(
        "weight ~ Time + Diet + (1 | Chick)",
        public("datasets::ChickWeight", Diet=lambda d: "diet" + d.Diet.astype(str)),
        "lognormal",
        bambi={"formula": "log(weight) ~ Time + Diet + (1 | Chick)", "family": "gaussian"},
        note="Gaussian on the log of the response, which is the same model",
    ),
    "gamma": Case(
        "angle ~ recipe + temp + (1 | replicate)",
        public("lme4::cake"),
        "gamma",
        bambi={"link": "log"},
    ),
    "beta": Case(
        "share ~ temp + (1 | batch)",
        public("betareg::GasolineYield", share=lambda d: d["yield"]),
        "beta",
    ),
    "ordinal_logit": Case(
        "rating ~ temp + contact + (1 | judge)",
        public("ordinal::wine"),
        "ordinal",
        bambi={"family": "cumulative"},
    ),
    "ordinal_probit": Case(
        "y ~ trt + time + baseline + (1 | id)",
        public("multgee::arthritis"),
        "ordinal",
        {"link": "probit"},
        bambi={"family": "cumulative", "link": "probit"},
    ),
    "zero_inflated_poisson": Case(
        "art ~ fem + mar + kid5 + phd + ment", public("pscl::bioChemists"), "zero_inflated_poisson"
    ),
    "zero_inflated_negative_binomial": Case(
        "fruits ~ nutrient + amd + (1 | popu) + (1 | gen)",
        public("lme4::Arabidopsis", fruits=lambda d: d["total.fruits"]),
        "zero_inflated_negative_binomial",
        bambi={"family": "zero_inflated_negativebinomial"},
    ),
    "se": Case(
        "effect | se(error) ~ Latitude + (1 | Study)",
        _vaccine_trials,
        bambi={"formula": ["effect ~ Latitude + (1 | Study)", "sigma ~ 0 + offset(log(error))"]},
        note="the known errors enter as an offset on log sigma",
    ),
    "weights": Case(
        "child | weights(frequency, scale=FALSE) ~ parent + gp",
        public("HistData::PearsonLee"),
        bambi={"formula": "weighted(child, frequency) ~ parent + gp"},
    ),
    "cens": Case(
        "time | cens(status) ~ age + sex + (1 | id)",
        public("survival::kidney", status=lambda d: np.where(d.status == 1, "none", "right")),
        "lognormal",
        bambi={
            "formula": "censored(log(time), status) ~ age + sex + (1 | id)",
            "family": "gaussian",
        },
        note="Gaussian on the log of the response, which is the same model",
    ),
    "spline": Case(
        "accel ~ s(times)", public("MASS::mcycle"), bambi=None, note="no penalised splines"
    ),
    "sigma_by_factor": Case(
        "distance ~ age + Sex + (1 | Subject)",
        public("nlme::Orthodont"),
        options={"sigma": "~ Sex"},
        bambi={"formula": ["distance ~ age + Sex + (1 | Subject)", "sigma ~ 0 + Sex"]},
    ),
}

# Fitted by poolwise alone.
SCALE_CASES = {
    "crossed_1e6": Case(_CROSSED, partial(simulated.crossed, 10**6)),
    "logistic_1e6": Case(_LOGISTIC, partial(simulated.logistic, 10**6, 10**4, -0.5), "bernoulli"),
    "crossed_1e7": Case(_CROSSED, partial(simulated.crossed, 10**7)),
}

ALL_CASES = CASES | FAMILY_CASES | BRMS_CASES | SCALE_CASES
