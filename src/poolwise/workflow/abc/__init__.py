"""Approximate Bayesian computation: posteriors for models that can only be simulated."""

from poolwise.simulation.calling import SimulatorError
from poolwise.simulation.declarations import Bounded, Population, Varying
from poolwise.workflow.abc.grouped import fit
from poolwise.workflow.abc.plain import rejection, smc

__all__ = ["Bounded", "Population", "SimulatorError", "Varying", "fit", "rejection", "smc"]
