"""What users call: fitting, and the analysis around a fit."""
