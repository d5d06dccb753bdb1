"""Fits as ArviZ trees and as saved files."""
