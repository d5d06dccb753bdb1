# One chain of brms with CmdStan, under poolwise's priors. Only CmdStan's own time counts.

suppressMessages(library(brms))
# Compiled models are kept from seed to seed.
models <- tools::R_user_dir("poolwise-benchmarks", "cache")
dir.create(models, recursive = TRUE, showWarnings = FALSE)
options(cmdstanr_write_stan_file_dir = models)
data[] <- lapply(data, function(column) replace(column, column %in% "", NA))

# The matrices that a case's R code may name in `data2`.
side_table <- function(name) read.csv(sprintf("tables/%s.csv", name), na.strings = "")
kinship <- function(name) {
  parents <- as.data.frame(lapply(side_table(name), as.character))
  inverse <- MCMCglmm::inverseA(parents)$Ainv
  structure(as.matrix(solve(inverse)), dimnames = rep(list(rownames(inverse)), 2))
}
shared_branches <- function(name) ape::vcv(ape::read.tree(sprintf("tables/%s.nwk", name)), corr = TRUE)
adjacency <- function(name) {
  pairs <- lapply(side_table(name), as.character)
  areas <- unique(unlist(pairs))
  counts <- unclass(table(factor(pairs[[1]], areas), factor(pairs[[2]], areas)))
  1 * (counts + t(counts) > 0)
}

model <- eval(str2expression(job$brms))
if (is.brmsformula(model) || is.mvbrmsformula(model)) model <- list(formula = model)
model$data <- data
slots <- do.call(get_prior, model)
owners <- paste0(slots$dpar, slots$nlpar, slots$resp)

# `hu~coef` is the class b of whichever parameter, category or response is called hu.
as_prior <- function(key, text) {
  parts <- strsplit(sub("^sigma\\((.*)\\)", "\\1~sigma", sub("^\\w+\\[(\\w+)\\]", "mu\\1", key)), "~")[[1]]
  class <- sub("^coef$", "b", parts[length(parts)])
  first <- c("", model$formula$responses[1])
  mine <- if (length(parts) > 1) owners == parts[1] else owners %in% first | class %in% c("sigma", "cor")
  classes <- switch(class, sd = c("sd", "sdcar"), shape = c("shape", "phi"), skew = "alpha", shift = "ndt", class)
  whole <- slots$class %in% classes & slots$coef == "" & slots$group == ""
  own <- slots[mine & (whole | slots$class == "b" & slots$coef == class & slots$nlpar != ""), ]
  if (!nrow(own)) stop("brms has no parameter for the prior on ", key)
  Reduce(`+`, Map(set_prior, text, own$class, own$coef, resp = own$resp, dpar = own$dpar, nlpar = own$nlpar))
}
model$prior <- Reduce(`+`, Map(as_prior, names(job$options$priors), job$options$priors))

fit <- suppressMessages(do.call(brm, c(model, backend = "cmdstanr", chains = 0)))
program <- attr(fit$fit, "CmdStanModel")
start_clock()
children <- function() sum(proc.time()[4:5])
before <- children()
run <- program$sample(
  unclass(standata(fit)), seed = job$seed, chains = 1, iter_warmup = 1000, iter_sampling = 2000,
  refresh = 0, diagnostics = NULL
)
phases <- run$time()$chains  # by the wall clock
seconds <- if (job$clock == "cpu") min(children() - before, phases$total) else phases$total

fit$fit <- read_csv_as_stanfit(run$output_files(), model = program)
draws <- as.matrix(rename_pars(fit))
population <- "^(b|bs|bsp|simo|sd|sds|cor|rescor|sigma|shape|phi|nu|alpha|ndt|hu|zi|ar|sdcar|rhocar|beta)(_|$|\\[)"
finish(
  draws[, grep(population, colnames(draws)), drop = FALSE], c("brms", "cmdstanr"),
  seconds = seconds, drawing_seconds = seconds * phases$sampling / phases$total
)
