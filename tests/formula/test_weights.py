import numpy as np
import pytest

import poolwise as pw
from poolwise.formula import build_model
from support.formulas import names_of, refusal, table, with_cell
from support.made_fits import made_fit

COUNTS = np.arange(48) ** 2 % 7 * (1 + 3 * (table().a == "r"))  # some are zero
LEARNERS = [
    "scale(x) + center(z) + a",
    "scale(x, center=FALSE)",
    "I(x - mean(x)) + I(z / sd(z)) + I(x > median(x))",
    "I((x - min(x)) / max(x))",
    "scale(impute(z, missing=1))",
    "poly(scale(x), 3)",
    "s(x, k=5)",
]


@pytest.mark.parametrize("terms", LEARNERS)
@pytest.mark.parametrize(
    "left",
    ["hit | weights(w)", "k | trials(w)", "cbind(k, w - k)", "hit | trials(2) + weights(w / 2)"],
)
def test_counts_teach_a_formula_what_their_rows_would(terms, left):
    data = table(w=COUNTS, k=COUNTS * table().hit)
    data = with_cell(with_cell(data, "x", 0, 1000.0), "x", 1, None)  # one weighs nothing
    rows = data.loc[data.index.repeat(data.w)]
    expected = build_model(f"hit ~ {terms}", rows, family="bernoulli").encoding
    family = "bernoulli" if left == "hit | weights(w)" else "binomial"
    left = left.replace("w / 2", "w / 2, scale=FALSE")
    found = build_model(f"{left} ~ {terms}", data, family=family).encoding
    assert found.encode(rows).fixed == pytest.approx(expected.encode(rows).fixed, abs=1e-8)
    for name, predictor in expected.predictors.items():
        assert found.predictors[name].typical == pytest.approx(predictor.typical)


def test_a_median_of_counts_lies_between_the_two_middle_rows():
    data = {"y": [1.0, 2, 4], "x": [1.0, 2, 10], "w": [1, 2, 3]}
    encoding = build_model("y | weights(w) ~ I(x - median(x))", data).encoding
    assert encoding.encode({"x": [6]}).fixed[1] == 0


def test_a_factor_with_a_level_for_each_count_is_no_id():
    data = table(school=[f"s{row}" for row in range(48)], n=5)
    assert len(names_of("hit | trials(n) ~ school", data, family="binomial")) == 48
    assert "as an id does" in refusal("y | weights(x, scale=TRUE) ~ school", data)


def test_survey_weights_are_refused_until_the_formula_says_what_they_are():
    data = table(w=100 * table().x + 0.25)
    assert "weights(w, scale=TRUE)" in refusal("y | weights(w) ~ z", data)
    counted = build_model("y | weights(w, scale=FALSE) ~ z", data)
    assert counted.model.responses[0].rows.weights.tolist() == data.w.tolist()
    for harmless in ("round(w)", "w / mean(w)", "n * 0.1 * 30"):
        assert build_model(f"y | weights({harmless}) ~ z", data).model.size == 48
    assert "negative" in refusal("y | weights(-w, scale=TRUE) ~ z", data)


@pytest.mark.parametrize("weights", ["w, scale=TRUE", "w / mean(w)"])
def test_weights_are_scaled_by_their_mean_in_the_fitted_rows(weights):
    data = with_cell(table(w=100 * table().x), "z", 3, None)
    built = build_model(f"y | weights({weights}) ~ scale(z)", data)
    scaled = data.w.drop(3) / data.w.drop(3).mean()
    assert built.model.responses[0].rows.weights == pytest.approx(scaled)
    assert built.encoding.encode(data[:2], response=True).rows.weights == pytest.approx(scaled[:2])


def test_a_fit_says_how_many_rows_its_weights_stand_for(tmp_path):
    made_fit("y | weights(n * 10) ~ x", table()).save(tmp_path / "fit.nc")
    fit = pw.load(tmp_path / "fit.nc")
    assert "stand for 1,200 rows" in str(fit)
    assert fit.to_json()["weighted_rows"] == 1200
