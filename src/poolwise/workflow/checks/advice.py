"""What to try for each misfit: a formula or a family that this model can have."""

from dataclasses import dataclass

from poolwise.formula import Encoding
from poolwise.formula.syntax.nodes import column_node
from poolwise.model.families import FAMILIES, find_family
from poolwise.model.family import Family
from poolwise.workflow.checks.bins import PREDICTED, Bins
from poolwise.workflow.checks.sequence import leading_time_term

_NAMES = frozenset(family.name for family in FAMILIES)
_SPREADS, _ZEROS = ("sigma", "shape", "disc"), ("zi", "hu", "zoi")
_WITH_SPREAD = {
    "poisson": "negative_binomial",
    "zero_inflated_poisson": "zero_inflated_negative_binomial",
    "hurdle_poisson": "hurdle_negative_binomial",
    "binomial": "beta_binomial",
    "zero_inflated_binomial": "beta_binomial",
    "exponential": "weibull",
}
_OTHER_TERMS = "Look for a missing predictor or group term."


def _families(*names: str) -> str:
    return "family=" + " or ".join(f'"{name}"' for name in names)


@dataclass(frozen=True)
class Advice:
    """Each method gives a sentence."""

    encoding: Encoding
    is_one_of_several: bool  # responses
    suits_logs: bool  # the observed values are positive, and skewed to the right
    factor: str | None  # within whose groups trends are looked for

    @property
    def _family(self) -> Family:
        return self.encoding.family

    def shape(self) -> str:
        """For a wrong mean, sd or extreme."""
        family = self._family
        if family.name in _WITH_SPREAD:
            return f"Try {_families(_WITH_SPREAD[family.name])}, which can vary more."
        if family.response != "continuous" or family.name.endswith("beta"):
            return _OTHER_TERMS
        others = ["lognormal", "gamma", "shifted_lognormal"] if self.suits_logs else ["student_t"]
        others = ["hurdle_lognormal", "hurdle_gamma"] if family.hurdle else ["skew_normal", *others]
        named = _families(*[name for name in others if name != family.name][:3])
        return f"Try {named}. For a floor or a ceiling, use cens() or trunc()."

    def outlier(self) -> str:
        """For too large a residual."""
        longer = {"gaussian": "student_t", "gamma": "lognormal"} | _WITH_SPREAD
        if name := longer.get(self._family.name):
            return f"Look for a wrong value, or try {_families(name)}, which has longer tails."
        return "Look for a wrong value, or a missing predictor."

    def zeros(self, *, too_many: bool) -> str:
        """For a wrong share of them overall. Inflation can only add zeros."""
        if others := self._with_zeros(*["zero_inflated"] * too_many, "hurdle"):
            return f"Try {_families(*others)}, in which zeros have a probability of their own."
        return _OTHER_TERMS

    def zeros_by(self, bins: Bins) -> str:
        """For a share of zeros that changes along a column."""
        others = self._with_zeros("zero_inflated", "hurdle")
        return self._try(self._formula(_ZEROS, others[0] if others else None, bins))

    def spread_by(self, bins: Bins) -> str:
        """For a spread that changes along a column."""
        plan = self.encoding.plan
        is_additive = self._family.name == "gaussian" and "sigma" not in plan.parameters
        along = {PREDICTED, *(name for node in plan.known for name in node.columns)}
        if bins.name in along and plan.arithmetic and is_additive:
            return 'Try the formula "sigma ~ combined()", for noise that grows with the mean.'
        if bins.name == PREDICTED:
            return f"The family ties the spread to the mean in the wrong way. {self.shape()}"
        if plan.errors_are_known:
            return "Add sigma=TRUE to se(), for noise beyond the known errors."
        formula = self._formula(_SPREADS, _WITH_SPREAD.get(self._family.name), bins)
        return self._try(formula, self._slopes(bins))

    def trends_by(self, bins: Bins) -> str:
        """For groups whose slopes differ."""
        return self._try(self._slopes(bins))

    def autocorrelation(self) -> str:
        """For residuals that follow one another otherwise than a time term says."""
        call = leading_time_term(self.encoding.plan)
        assert call is not None
        time, inside = call.operands[0].text, ", ".join(own.text for own in call.operands)
        if call.head == "rw":
            return f"Try adding ar({', '.join(filter(None, [time, self.factor]))})."
        noisy = f"ar({inside}, latent=TRUE) if the measurements have noise of their own"
        slow = f"a trend such as rw({time}), a seasonal term, or slopes for {time}"
        return self._try(noisy if self.encoding.plan.series else None, slow)

    def _try(self, *remedies: str | None) -> str:
        return f"Try {' or '.join(filter(None, remedies))}." if any(remedies) else _OTHER_TERMS

    def _slopes(self, bins: Bins) -> str | None:
        if self.factor in (None, bins.name):
            return None
        if parameters := self.encoding.plan.curve_parameters:
            alike = [x for x, own in parameters.items() if not (own.groups or own.is_derived)]
            return f"(1 | {self.factor}) in the formula of {' or '.join(alike)}" if alike else None
        return f"({self._term(bins)} | {self.factor})"

    def _term(self, bins: Bins) -> str:
        """A column as a formula must have it."""
        text = column_node(bins.name).text
        return f"mi({text})" if bins.name in self.encoding.plan.imputed else text

    def _with_zeros(self, *kinds: str) -> list[str]:
        name = self._family.name.removeprefix("zero_inflated_").replace("beta_binomial", "binomial")
        return [x for kind in kinds if (x := f"{kind}_{name}") in _NAMES - {self._family.name}]

    def _formula(self, parameters: tuple[str, ...], other: str | None, bins: Bins) -> str | None:
        """For the first of the parameters that the family has, or else that the other one has."""
        encoding, family = self.encoding, self._family
        if other and not set(parameters).intersection(family.predictable):
            family = find_family(other)
        name = next((own for own in parameters if own in family.predictable), None)
        if name is None or bins.name == PREDICTED:
            return None
        term, known = self._term(bins), encoding.plan.parameters.get(name)
        if bins.name in encoding.group_columns:
            term = f"(1 | {term})"
        elif known and any(bins.name in node.columns for node in known.variables):
            if bins.name not in encoding.predictors or encoding.predictors[bins.name].levels:
                return None
            term = f"s({term})" if bins.has_ranges else f"C({term})"
        left = f"{name}({encoding.response.name})" if self.is_one_of_several else name
        right = f"{encoding.parameters[name]} + {term}" if known else f"~ {term}"
        switch = "" if family is self._family else f"{_families(family.name)} with "
        return f'{switch}the formula "{left} {right}"'
