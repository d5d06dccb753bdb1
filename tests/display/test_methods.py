import pytest

import poolwise as pw
from poolwise.display.reporting.terms import term_sentences
from poolwise.formula.syntax.planning import make_plan
from support.made_fits import made_fit, visits


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("(1 | gr(animal, pedigree=kin))", ["animal were correlated by the additive"]),
        ("(x | gr(species, tree=t))", ["species followed Brownian motion"]),
        ("(1 | gr(g, cov=A))", ["g had a covariance proportional to a known matrix"]),
        ("car(map, area) + (1 | area)", ["area followed the BYM2 model"]),
        ('car(map, area, type="icar")', ["area followed a scaled intrinsic"]),
        ("(1 | mm(a, b))", ["a and b, in equal shares"]),
        ("(1 | mm(a, b, weights=cbind(v, w)))", ["a and b, in proportion to v and w"]),
        ("gp(x, by=arm)", ["a Gaussian process", "in interaction with arm"]),
        ("t2(x, z) + ns(w, 3):arm", ["tensor product", "ns(w, 3) was a natural cubic spline"]),
        ("scale(impute(x))", ["values of x were filled with the median"]),
        ("x + poly(z, 2, raw=TRUE) + (1 | g)", []),
    ],
)
def test_each_special_term_has_its_sentence(term, words):
    sentences = term_sentences(make_plan(f"y ~ {term}"))
    assert all(own in sentence for own, sentence in zip(words, sentences, strict=True))


@pytest.mark.parametrize(
    ("response", "event"),
    [('I(arm == "drug")', "arm is drug"), ("(y > 0)", "y > 0"), ("event", "event is 1")],
)
def test_an_event_is_named_in_words(response, event):
    fit = made_fit(f"{response} ~ x + (1 | mm(g, week))", visits(), family="bernoulli")
    assert pw.means(fit).quantity == f"probability that {event}"
    assert f"The event was that {event}. In a multiple-membership term" in pw.methods(fit)
