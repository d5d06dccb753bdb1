"""Predictors of fits that came from a simulator."""
