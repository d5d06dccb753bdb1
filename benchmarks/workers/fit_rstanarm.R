# One chain of rstanarm. It cannot be stopped early, so larger data get a shorter chain.

library(rstanarm)

small <- nrow(data) < 1000
warmup <- if (small) 300 else 150
kept <- if (small) 5 * job$least_draws else job$least_draws
coefficients <- colnames(model.matrix(fixed, data))
fitter <- if (length(group_terms)) stan_glmer else stan_glm
invisible(stan_glm(mpg ~ wt, data = mtcars, chains = 1, iter = 20, refresh = 0))  # loads its code

start <- start_clock()
fit <- fitter(
  formula, data = data, family = family, chains = 1, warmup = warmup, iter = warmup + kept,
  QR = length(coefficients) > 2, adapt_delta = 0.8, seed = job$seed, refresh = 0
)
seconds <- now() - start

everything <- as.matrix(fit)
draws <- everything[, c(coefficients, if (gaussian_family) "sigma"), drop = FALSE]
for (term in group_terms) {
  effects <- colnames(term$z)
  draws <- cbind(draws, spreads(term, function(i, j) {
    everything[, sprintf("Sigma[%s:%s,%s]", term$group, effects[j], effects[i])]
  }))
}
phases <- rstan::get_elapsed_time(fit$stanfit)  # by the wall clock
drawing <- phases[, "sample"] * min(1, seconds / sum(phases))
finish(draws, "rstanarm", seconds = seconds, drawing_seconds = drawing)
