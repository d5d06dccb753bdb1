"""One self-contained page about a fit."""

import os
from pathlib import Path

import jinja2

from poolwise import __version__
from poolwise.display.reporting import checks
from poolwise.display.reporting.blocks import Block, Finding, for_each_response, from_rows
from poolwise.display.reporting.estimates import comparison_blocks, estimate_blocks, share_blocks
from poolwise.display.reporting.methods import family_name, methods
from poolwise.display.reporting.pictures import picture_blocks
from poolwise.posterior import printing
from poolwise.posterior.fit import Fit
from poolwise.posterior.page import Section, printable
from poolwise.posterior.printing import counted, model_section, prior_section
from poolwise.runtime.files import replacing
from poolwise.workflow.results import check_fit

_WITHOUT_ROWS = Finding(
    None,
    "The model's fit to the data was not checked",
    [
        "This fit was saved without its rows. So the averaged differences, R², fitted lines, "
        "predictive check, residuals, leave-one-out scores and priors' influence are left out."
    ],
)


def _chapters(fit: Fit) -> dict[str, list[Finding | Block]]:
    return {
        "Estimates": [
            *for_each_response(fit, "Differences", comparison_blocks),
            *estimate_blocks(fit),
            *for_each_response(fit, "Shares of the variation", share_blocks),
        ],
        "Pictures": [*picture_blocks(fit)],
        "Checks": [
            *for_each_response(fit, "Predictive check", checks.replication),
            *from_rows(fit, "Leave-one-out cross-validation", checks.leave_one_out),
            *checks.chains(fit),
        ],
        "Priors": [
            *([_prior_table(fit)] if fit.priors else []),
            *from_rows(fit, "Sensitivity to the priors", checks.prior_influence),
        ],
    }


def _subtitle(fit: Fit) -> str:
    about = fit.model.describe()
    families = [
        f"{family_name(own.encoding.family)}, {own.encoding.family.link.name} link"
        + (f" for {name}" if len(fit.regressions) > 1 else "")
        for name, own in fit.regressions.items()
    ]
    rows = counted(about.rows, "row")
    rows += f" ({about.dropped:,} more dropped)" if about.dropped else ""
    groups = (f"{counted(count, 'level')} of {name}" for name, count in fit.groups.items())
    return " · ".join([*families, rows, *groups])


def _prior_table(fit: Fit) -> Section:
    printed = prior_section(fit)
    rows = [(names, prior) for prior, names in printed.rows]
    return Section("" if rows else printed.title, rows, sentences=printed.sentences)


def _render(fit: Fit, title: str | None) -> str:
    about, findings = fit.model.describe(), [checks.computation(fit)]
    chapters = {}
    for name, parts in _chapters(fit).items():
        findings += [part for part in parts if isinstance(part, Finding)]
        chapters[name] = [part for part in parts if not isinstance(part, Finding)]
    if fit.model.data is None:
        findings.append(_WITHOUT_ROWS)
    if said := printing.notes(fit, about):
        findings.append(Finding(None, "Notes on the data and the model", said))
    if not fit.converged:  # then no other check can reassure
        findings = [finding for finding in findings if not finding.passed]
    has_table = fit.regressions or fit.groups
    usual = f"Bayesian analysis of {fit.model.response}" if has_table else about.title
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("poolwise.display.reporting", ""),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html").render(
        title=usual if title is None else str(title),
        formula=fit.formula,
        subtitle=_subtitle(fit),
        findings=sorted(findings, key=lambda finding: (False, True, None).index(finding.passed)),
        chapters={name: blocks for name, blocks in chapters.items() if blocks},
        methods=methods(fit),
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
