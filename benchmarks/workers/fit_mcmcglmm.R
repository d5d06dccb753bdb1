# One chain of MCMCglmm, with the parameter-expanded priors that make its variances mix.

library(MCMCglmm)

binary <- job$family == "bernoulli"

# MCMCglmm gives every row a residual. For counts, that is the model's own effect for each row.
is_by_row <- function(term) job$family == "poisson" && nlevels(data[[term$group]]) == nrow(data)
by_row <- Filter(is_by_row, group_terms)
grouped <- Filter(Negate(is_by_row), group_terms)

structure_of <- function(term) {
  effects <- paste(sub("(Intercept)", "1", colnames(term$z), fixed = TRUE), collapse = " + ")
  if (effects == "1") term$group else sprintf("us(%s):%s", effects, term$group)
}
expanded_prior <- function(term) {
  size <- ncol(term$z)
  list(V = diag(size), nu = size + 1, alpha.mu = rep(0, size), alpha.V = diag(size) * (2.5 * spread)^2)
}
prior <- list(R = if (binary) list(V = 1, fix = 1) else list(V = spread^2, nu = 0.002))
random <- NULL
if (length(grouped)) {
  random <- reformulate(sapply(grouped, structure_of))
  prior$G <- setNames(lapply(grouped, expanded_prior), paste0("G", seq_along(grouped)))
}

chain <- timed_chain(function(burn, draws) {
  MCMCglmm(
    fixed, random, family = if (binary) "categorical" else job$family, data = data, prior = prior,
    nitt = burn + draws, burnin = burn, thin = 1, slice = binary, verbose = FALSE
  )
}, "MCMCglmm")

# A residual of variance 1 inflates the logit scale by about this much.
inflation <- if (binary) sqrt(1 + (16 * sqrt(3) / (15 * pi))^2) else 1
draws <- as.matrix(chain$fit$Sol) / inflation
variances <- as.matrix(chain$fit$VCV) / inflation^2
before <- 0
for (term in grouped) {
  size <- ncol(term$z)
  draws <- cbind(draws, spreads(term, function(i, j) variances[, before + (j - 1) * size + i]))
  before <- before + size^2
}
for (term in by_row) draws <- cbind(draws, spreads(term, function(i, j) variances[, "units"]))
if (gaussian_family) draws <- cbind(draws, sigma = sqrt(variances[, "units"]))
finish(draws, "MCMCglmm", seconds = chain$seconds, drawing_seconds = chain$drawing)
