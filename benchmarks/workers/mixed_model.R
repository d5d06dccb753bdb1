# The job's model, for the workers that fit lme4's kind of formula.

formula <- as.formula(job$formula)
fixed <- reformulas::nobars(formula)
y <- data[[all.vars(formula)[1]]]
gaussian_family <- job$family == "gaussian"
family <- switch(job$family, gaussian = gaussian(), bernoulli = binomial(), poisson = poisson())
spread <- if (gaussian_family) sd(y) else 1  # the scale of the priors

# `(x || g)` comes as two terms.
group_terms <- lapply(reformulas::findbars(formula), function(bar) {
  effects <- deparse(bar[[2]])
  list(group = deparse(bar[[3]]), effects = effects, z = model.matrix(reformulate(effects), data))
})
for (term in group_terms) data[[term$group]] <- factor(data[[term$group]])

# The sds and correlations of a term, from `covariance(i, j)`, which gives that entry's draws.
spreads <- function(term, covariance) {
  effects <- gsub("[()]", "", colnames(term$z))
  columns <- list()
  for (j in seq_along(effects)) {
    columns[[sprintf("sd(%s|%s)", effects[j], term$group)]] <- sqrt(covariance(j, j))
    for (i in seq_len(j - 1)) {
      name <- sprintf("cor(%s,%s|%s)", effects[i], effects[j], term$group)
      columns[[name]] <- covariance(i, j) / sqrt(covariance(i, i) * covariance(j, j))
    }
  }
  do.call(cbind, lapply(columns, as.vector))
}
