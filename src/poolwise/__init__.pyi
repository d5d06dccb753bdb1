from .data import datasets as datasets
from .data.tables import read_table as read_table
from .display import plot as plot
from .display.reporting.page import report as report
from .model import priors as priors
from .posterior.fit import Fit as Fit
from .posterior.saving import load as load
from .runtime.errors import FitWarning as FitWarning
from .runtime.errors import InputError as InputError
from .workflow.compare import compare as compare
from .workflow.cross_validate import cross_validate as cross_validate
from .workflow.evaluate import evaluate as evaluate
from .workflow.fit import fit as fit
from .workflow.loo import loo as loo
from .workflow.predictive_check import predictive_check as predictive_check
from .workflow.sensitivity import sensitivity as sensitivity
from .workflow.split import split as split

__version__: str
from .workflow.answers.questions import contrast as contrast
from .workflow.answers.questions import means as means
from .workflow.answers.questions import slope as slope
from .workflow.answers.variance import icc as icc
from .workflow.answers.variance import r_squared as r_squared
from .workflow.combine import combine as combine
from .workflow.pooling import pooling as pooling
from .workflow.simulate import simulate as simulate
from .workflow.simulate import simulation_study as simulation_study
