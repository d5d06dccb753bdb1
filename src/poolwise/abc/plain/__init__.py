"""Plain ABC: one simulator for the whole data set, by rejection or sequential Monte Carlo."""
