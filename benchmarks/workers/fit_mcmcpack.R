# One chain of MCMCpack's logistic regression, with the best scale for a random walk.

library(MCMCpack)

step <- 2.38 / sqrt(ncol(model.matrix(fixed, data)))
chain <- timed_chain(function(burn, draws) {
  MCMClogit(fixed, data, burnin = burn, mcmc = draws, tune = step, seed = job$seed)
}, "MCMCpack")
finish(as.matrix(chain$fit), "MCMCpack", seconds = chain$seconds, drawing_seconds = chain$drawing)
