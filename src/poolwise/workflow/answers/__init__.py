"""The answers that people report: means, contrasts, slopes and shares of variance."""
