"""Bases for curves. Each learns plain lists from the fitted values, and applies them to any."""
