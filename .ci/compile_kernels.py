"""Fill the kernel cache, so that parallel test workers do not each compile the same code."""

import poolwise as pw
from poolwise.model.families import FAMILIES
from poolwise.model.family import kernel_address

fit = pw.fit("gain ~ week + (week | woman)", pw.datasets.load("weight_gain"), seed=1)
fit.predict(kind="outcome")
pw.loo(pw.fit("y ~ x1 + (1 | level)", pw.datasets.load("five_levels"), seed=1))
pw.fit("gain ~ a + b * week; a ~ 1; b ~ 1", pw.datasets.load("weight_gain"), seed=1)
for family in FAMILIES:
    kernel_address(family.kernel)
