"""Fitting a formula to a table."""

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from poolwise.abc.store import checkpoint_path, digest, seed_for
from poolwise.formula import Built, build_model
from poolwise.formula.syntax.splitting import as_text
from poolwise.model.assignment import assign_priors, shrunk_predictors, with_quantile
from poolwise.model.frames import Assigned
from poolwise.posterior.fit import Fit
from poolwise.posterior.multivariate import fitted_model
from poolwise.posterior.settings import Settings, one_or_each
from poolwise.runtime.errors import FitWarning, InputError, one_of, whole_number
from poolwise.runtime.files import FilePath
from poolwise.runtime.progress import Progress
from poolwise.runtime.threads import one_blas_thread, thread_count
from poolwise.workflow.basis_size import sized_for_data
from poolwise.workflow.exact import sample_exactly
from poolwise.workflow.mirrors import with_mirrors

MOST_CHAINS = 256


@one_blas_thread()
def fit(
    formula: str | Sequence[str],
    data: Any,
    family: str | Mapping[str, str] | None = None,
    link: str | Mapping[str, str] | None = None,
    priors: Mapping[str, Any] | None = None,
    *,
    sigma: str | None = None,
    quantile: float | None = None,
    tables: Mapping[str, Any] | None = None,
    chains: int = 4,
    draws: int | None = None,
    threads: int | None = None,
    seed: int | None = None,
    progress: bool | None = None,
    method: str = "exact",
    simulations: int | None = None,
    executor: Executor | None = None,
    checkpoint: FilePath | None = None,
) -> Fit:
    """Fit a multilevel regression, and return its posterior.

    Args:
        formula: In lme4's syntax, such as "gain ~ week + (week | woman)". Further ones, in a list
            or after a ";" or a line end, model a family's parameter or another response.
        data: A pandas or Polars frame, an Arrow table or a dict of columns.
        family: "gaussian" if none is named; "bernoulli", "poisson", "ordinal" and others. With
            several responses, it may be a dict by response.
        link: The family's usual one if none is named. It may be a dict too.
        priors: By parameter or class, such as {"coef": "normal(0, 1)"}. Others get defaults.
        sigma: A factor between whose levels the residual spread differs, as in "~ C(week)".
        quantile: The one that "asymmetric_laplace" models. None means the median.
        tables: Side tables by name: a pedigree, a tree, a covariance matrix or neighbours.
        chains: How many chains to run and compare.
        draws: Kept draws for each chain. None means "until converged".
        threads: None means all cores. It never changes the draws.
        seed: None means a fresh one, which `Fit.seed` records.
        progress: Whether slow work shows a bar. None means "on a terminal or in a notebook".
        method: "exact", or "abc" to use only the family's random generator.
        simulations: For "abc", how many groups to simulate. None means until accurate enough.
        executor: For "abc", where to simulate. It never changes the draws.
        checkpoint: For "abc", a file that is written after each round, and resumed from.

    Raises:
        InputError: For a formula, table or option that cannot be used.

    Warns:
        FitWarning: If the fit has not converged, or if it carries a note, as on a dropped column.
    """
    method = one_of("method", method, ("exact", "abc"))
    for_abc = {"simulations": simulations, "executor": executor, "checkpoint": checkpoint}
    for name in (name for name in for_abc if method == "exact" and for_abc[name] is not None):
        raise InputError(f"{name} belongs to method='abc'. An exact fit takes draws and threads.")
    chains = whole_number("chains", chains, 1, MOST_CHAINS)
    draws = None if draws is None else whole_number("draws", draws, 1)
    seed, threads = seed_for(checkpoint, seed), thread_count(threads)
    built = build_model(
        formula,
        data,
        family=family,
        link=link,
        sigma=sigma,
        tables=tables,
        shrunk=shrunk_predictors(priors),
    )
    priors = with_quantile(built.model, priors, quantile)
    with built.naming_rows(data):
        assigned = assign_priors(built.model, priors)
    families = {own.name: own.family for own in built.model.responses}
    settings = Settings(
        seed=seed,
        formula=as_text(formula),
        family=one_or_each({name: own.name for name, own in families.items()}),
        link=one_or_each({name: own.link.name for name, own in families.items()}),
        sigma=sigma,
        priors=priors,
        chains=chains if method == "exact" else 1,
        draws=draws,
        method=method,
        simulations=simulations,
    )
    if (sized := sized_for_data(built, settings, threads)) is not built:
        built, assigned = sized, assign_priors(sized.model, priors)
    result = fit_quietly(
        built,
        assigned,
        settings,
        threads=threads,
        progress=progress,
        executor=executor,
        checkpoint=checkpoint,
    )
    for name, own in result.regressions.items():
        for note in own.report.notes:
            said = f"For {name}: {note}" if len(result.regressions) > 1 else note
            warnings.warn(said, FitWarning, stacklevel=3)
    if not (verdict := result.verdict).converged:
        warnings.warn(" ".join(verdict.sentences), FitWarning, stacklevel=3)
    return result


def fit_quietly(
    built: Built,
    assigned: Mapping[str, Assigned],
    settings: Settings,
    *,
    threads: int | None = None,
    progress: bool | None = False,
    executor: Executor | None = None,
    checkpoint: FilePath | None = None,
) -> Fit:
    """Run the engine that the settings name. Notes and problems are left in the result."""
    seed, draws = settings.seed, settings.draws
    fitted = fitted_model(built)
    if settings.method == "abc":
        from poolwise.abc.groups.regression import fit_regression
        from poolwise.abc.options import RunOptions

        path = checkpoint_path(checkpoint)
        options = RunOptions(settings.simulations, seed, draws, executor, path, progress)
        if options.checkpoint is not None:
            model = repr(
                (settings.formula, settings.family, settings.link, settings.sigma, assigned)
            )
            options.model = digest([model, built.frame.to_csv(index=False).encode()])
        posterior, verdict = fit_regression(built.model, assigned, options)
        if verdict.converged:
            verdict = with_mirrors(verdict, built.model, assigned, posterior)
    else:
        derived = fitted.total_covariance_draws
        with Progress(progress) as bar:
            posterior, verdict, assigned = sample_exactly(
                built.model, assigned, settings, derived, threads, bar
            )
    return Fit(
        draws=posterior,
        verdict=verdict,
        model=fitted,
        priors=assigned,
        settings=settings,
        tables=built.tables,
    )
