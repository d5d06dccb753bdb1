import pytest

from poolwise import InputError
from poolwise.formula.syntax.revision import revised


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("y ~ x + (x | g)", ". ~ . - (x|g) + (1 | g)", "y ~ x + (1 | g)"),
        ("y ~ (1 | g)", "~ . - (1 | g)", "y ~ 1"),
        ("y ~ x - 1 + (1 | g) + (1 | h)", ". ~ . - (1 | g) - x", "y ~ x - 1 + (1 | h) - x"),
        ("y ~ x + (1 | g)", ". ~ z + . - (1 | g)", "y ~ z + x"),
        ("y | se(s) ~ x + offset(log(t))", ". ~ . - offset(log(t))", "y | se(s) ~ x"),
        ("y ~ car(map, area) + x", ". ~ . - car(map, area)", "y ~ x"),
        ("y ~ a + b", ". ~ . * c", "y ~ (a + b) * c"),
        (
            "y ~ x.1",
            '. ~ . + I(`a.` == ". ~") + I(x * .5)',
            'y ~ x.1 + I(`a.` == ". ~") + I(x * .5)',
        ),
        ("y ~ x + (1 | g); sigma ~ x", ". ~ . - (1 | g)", "y ~ x; sigma ~ x"),
        ("y ~ x; m ~ x; set_rescor(FALSE)", "~ . + m", "y ~ x + m; m ~ x; set_rescor(FALSE)"),
        ("y ~ x; sigma ~ x", "y ~ z", "y ~ z"),
    ],
)
def test_a_formula_is_revised_as_in_r(old, new, expected):
    assert revised(old, new) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("y ~ x + (x | g)", ". ~ . - (1 | g)", r"no term \(1 \| g\).* has \(x \| g\)"),
        ("y ~ x", ". ~ . - (1 | g)", "has none"),
        ("y ~ x", ". ~ .; sigma ~ x", "in full"),
        ("mvbind(a, b) ~ x", ". ~ . + z", "in full"),
    ],
)
def test_a_revision_with_no_one_meaning_is_refused(old, new, message):
    with pytest.raises(InputError, match=message):
        revised(old, new)
