# lme4's point estimate, with the settings that its notes on performance advise.

library(lme4)

fit_model <- function(formula, data) {
  if (gaussian_family) return(lmer(formula, data, control = lmerControl(calc.derivs = FALSE)))
  control <- glmerControl(optimizer = "nloptwrap", calc.derivs = FALSE)
  glmer(formula, data, family, control = control)
}

invisible(fit_model(y ~ (1 | g), data.frame(y = rbinom(60, 1, 0.5), g = 1:6)))  # loads its code
start <- start_clock()
fit <- fit_model(formula, data)
seconds <- now() - start

estimates <- t(fixef(fit))
for (term in group_terms) {
  is_term <- startsWith(paste0(names(VarCorr(fit)), "."), paste0(term$group, ".")) &
    sapply(VarCorr(fit), function(block) identical(colnames(block), colnames(term$z)))
  block <- VarCorr(fit)[[which(is_term)]]
  estimates <- cbind(estimates, spreads(term, function(i, j) block[i, j]))
}
if (gaussian_family) estimates <- cbind(estimates, sigma = sigma(fit))
finish(estimates, "lme4", seconds = seconds)
