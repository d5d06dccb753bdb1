"""One self-contained page about a fit."""

import os
from collections.abc import Callable
from pathlib import Path

import jinja2

from poolwise import __version__
from poolwise.display.reporting import checks
from poolwise.display.reporting.blocks import Block, Finding
from poolwise.display.reporting.estimates import estimate_blocks
from poolwise.display.reporting.methods import methods_paragraph
from poolwise.display.reporting.pictures import picture_blocks
from poolwise.display.rows import response_name
from poolwise.posterior.fit import Fit
from poolwise.posterior.page import Section, printable
from poolwise.posterior.printing import counted, model_section, prior_section
from poolwise.runtime.errors import InputError
from poolwise.runtime.files import replacing
from poolwise.workflow.results import check_fit

_WITHOUT_ROWS = Finding(
    None,
    "The model's fit to the data was not checked",
    [
        "This fit was saved without its rows. So the fitted lines, the predictive check, the "
        "residuals, leave-one-out scores and the priors' influence are left out."
    ],
)


class _Findings(list[Finding]):
    """The verdict, which grows as checks are made."""

    def gather(self, title: str, check: Callable[[Fit], checks.Evidence], fit: Fit) -> list[Block]:
        """Make a check, keep its findings and return its evidence. A refusal is a finding too."""
        try:
            found = list(check(fit))
        except InputError as refusal:
            self.append(Finding(None, f"Left out: {title}", [str(refusal)]))
            return []
        self.extend(item for item in found if isinstance(item, Finding))
        return [item for item in found if not isinstance(item, Finding)]


def _subtitle(fit: Fit) -> str:
    about = fit.predictor.describe()
    rows = counted(about.rows, "row") + f" ({about.dropped:,} more dropped)" * bool(about.dropped)
    groups = (f"{counted(count, 'level')} of {name}" for name, count in fit.groups.items())
    return " · ".join(filter(None, [about.details.get("Family"), rows, *groups]))


def _prior_table(fit: Fit) -> Section:
    printed = prior_section(fit.priors)
    rows = [(names, prior) for prior, names in printed.rows]
    return Section("" if rows else printed.title, rows, sentences=printed.sentences)


def _render(fit: Fit, title: str | None) -> str:
    about, findings = fit.predictor.describe(), _Findings([checks.computation(fit)])
    evidence: list[Block] = []
    priors: list[Block] = [_prior_table(fit)] if fit.priors else []
    if fit.predictor.data is None:
        findings.append(_WITHOUT_ROWS)
    else:
        evidence += findings.gather("the predictive check", checks.replication, fit)
        evidence += findings.gather("leave-one-out scores", checks.leave_one_out, fit)
    evidence += findings.gather("the picture of the draws", checks.chains, fit)
    if about.notes:
        findings.append(Finding(None, "Notes on the data and the model", about.notes))
    chapters = {
        "Estimates": list(estimate_blocks(fit)),
        "Pictures": list(picture_blocks(fit)),
        "Checks": evidence,
        "Priors": priors,
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("poolwise.display.reporting", ""),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html").render(
        title=f"Bayesian analysis of {response_name(fit)}" if title is None else str(title),
        formula=fit.formula,
        subtitle=_subtitle(fit),
        findings=sorted(findings, key=lambda finding: (False, True, None).index(finding.passed)),
        chapters={name: blocks for name, blocks in chapters.items() if blocks},
        methods=methods_paragraph(fit),
        model=Section("What was fitted", model_section(fit, about).rows),
        version=__version__,
    )


def report(fit: Fit, path: str | os.PathLike[str], *, title: str | None = None) -> Path:
    """Write one HTML page: the verdict, estimates, pictures, checks, priors and methods.

    It needs no other file and no network. Its pictures show rows of the data and groups' labels.
    """
    check_fit(fit)
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as page:
        page.write(_render(fit, title))
    return Path(path)
