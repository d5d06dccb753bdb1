"""Pooling the fits of multiply imputed data."""
