# Arguments: a CSV file, a formula and a family. Prints the faster program, and its seconds.
options(warn = -1)
suppressMessages({library(lme4); library(glmmTMB); library(ordinal); library(nlme)})
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1], stringsAsFactors = TRUE, na.strings = "")
formula <- as.formula(arguments[2])
family <- arguments[3]
groups <- unique(unlist(lapply(findbars(formula), function(term) all.vars(term[[3]]))))
data[groups] <- lapply(data[groups], factor)

quick <- list(optimizer = "nloptwrap", calc.derivs = FALSE)
with_tmb <- function(own, zeros = ~0) list(glmmTMB = function() glmmTMB(formula, data, own, zeros))
with_both <- function(own) {
  c(lme4 = function() glmer(formula, data, own, control = do.call(glmerControl, quick)), with_tmb(own))
}
# nlme takes one grouping factor, or nested ones with the same effects.
with_normal <- function(formula) {
  bars <- findbars(formula)
  is_nested <- length(bars) == 1 || grepl("/", deparse1(formula[[3]][[3]])) && length(bars) == 2
  random <- as.formula(call("~", formula[[3]][[3]][[2]]))
  c(
    if (is_nested) list(nlme = function() lme(nobars(formula), data, random, control = list(apVar = FALSE))),
    lme4 = function() lmer(formula, data, control = do.call(lmerControl, quick))
  )
}
programs <- switch(family,
  gaussian = with_normal(formula),
  lognormal = with_normal(replace(formula, 2, list(call("log", formula[[2]])))),
  skew_normal = with_tmb(skewnormal),
  beta_binomial = with_tmb(betabinomial),
  hurdle_poisson = with_tmb(truncated_poisson, ~1),
  hurdle_negative_binomial = with_tmb(truncated_nbinom2, ~1),
  hurdle_gamma = with_tmb(ziGamma("log"), ~1),
  bernoulli = , binomial = with_both(binomial),
  poisson = with_both(poisson),
  gamma = with_both(Gamma("log")),
  negative_binomial = with_tmb(nbinom2),
  zero_inflated_poisson = with_tmb(poisson, ~1),
  zero_inflated_negative_binomial = with_tmb(nbinom2, ~1),
  beta = with_tmb(beta_family),
  student_t = with_tmb(t_family),
  ordinal = list(ordinal = function() clmm(update(formula, ordered(.) ~ .), data = data))
)

# A fit that is slower than the best so far is cut short. A quick one is timed again, once loaded.
best <- c(none = 60)
for (name in rev(names(programs))) {
  for (attempt in 1:2) {
    setTimeLimit(cpu = best + 0.5, transient = TRUE)
    spent <- system.time(fit <- try(suppressWarnings(suppressMessages(programs[[name]]())), TRUE))
    setTimeLimit()
    seconds <- sum(spent[1:2])
    if (!inherits(fit, "try-error") && seconds < best) best <- setNames(seconds, name)
    if (seconds > 1) break
  }
}
cat(names(best), best)
