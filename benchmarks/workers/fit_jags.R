# One chain of JAGS. Its glm module draws all coefficients as one block, and has its own
# samplers for the scaled gamma and Wishart priors, under which each sd is half-t.

library(rjags)
load.module("glm")

TRIAL_ITERATIONS <- 10

term_prior <- function(size) {
  if (size == 1) return("
    precisionK ~ dscaled.gamma(scale, 2)
    covarianceK <- 1 / precisionK
    for (j in 1:levelsK) { uK[j, 1] ~ dnorm(0, precisionK) }")
  gsub("SIZE", size, "
    precisionK ~ dscaled.wishart(rep(scale, SIZE), 2)
    covarianceK <- inverse(precisionK)
    for (j in 1:levelsK) { uK[j, 1:SIZE] ~ dmnorm(rep(0, SIZE), precisionK) }")
}

start <- start_clock()
x <- model.matrix(fixed, data)
inputs <- list(y = y, x = x, scale = 2.5 * spread, centre = c(gaussian_family * mean(y), 0 * x[1, -1]))
eta <- "inprod(x[i, ], b)"
priors <- sprintf("for (j in 1:%d) { b[j] ~ dnorm(centre[j], 1 / (4 * scale)^2) }", ncol(x))
for (k in seq_along(group_terms)) {
  term <- group_terms[[k]]
  group <- data[[term$group]]
  inputs[paste0(c("group", "levels"), k)] <- list(as.integer(group), nlevels(group))
  if (term$effects != "1") inputs[[paste0("z", k)]] <- term$z
  effect <- if (term$effects == "1") "uK[groupK[i], 1]" else "inprod(zK[i, ], uK[groupK[i], ])"
  eta <- paste(eta, "+", gsub("K", k, effect))
  priors <- c(priors, gsub("K", k, term_prior(ncol(term$z))))
}
if (gaussian_family) priors <- c(priors, "noise ~ dgamma(0.001, 0.001)")
likelihood <- switch(job$family,
  gaussian = "y[i] ~ dnorm(%s, noise)",
  bernoulli = "y[i] ~ dbern(ilogit(%s))",
  poisson = "y[i] ~ dpois(exp(%s))"
)
code <- c("model {", "for (i in 1:length(y)) {", sprintf(likelihood, eta), "}", priors, "}")
seeding <- list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = job$seed)
model <- jags.model(textConnection(code), inputs, seeding, n.adapt = 0, quiet = TRUE)

compiled <- now()
iterations <- 0
while (now() - compiled < 0.1) {
  update(model, TRIAL_ITERATIONS, progress.bar = "none")
  iterations <- iterations + TRIAL_ITERATIONS
}
plan <- plan_chain(compiled - start, (now() - compiled) / iterations, "rjags")
if (plan$burn > iterations) update(model, plan$burn - iterations, progress.bar = "none")
warm <- now()
watched <- c("b", sprintf("covariance%d", seq_along(group_terms)), if (gaussian_family) "noise")
samples <- jags.samples(model, watched, plan$draws, progress.bar = "none")
end <- now()

by_draw <- function(name) t(matrix(samples[[name]], ncol = plan$draws))
draws <- by_draw("b")
colnames(draws) <- colnames(x)
for (k in seq_along(group_terms)) {
  term <- group_terms[[k]]
  entries <- by_draw(paste0("covariance", k))
  draws <- cbind(draws, spreads(term, function(i, j) entries[, (j - 1) * ncol(term$z) + i]))
}
if (gaussian_family) draws <- cbind(draws, sigma = 1 / sqrt(by_draw("noise")[, 1]))
finish(draws, "rjags", seconds = end - start, drawing_seconds = end - warm)
