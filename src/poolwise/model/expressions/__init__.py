"""Arithmetic between the linear predictors and a family."""
