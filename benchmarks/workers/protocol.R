# What an R worker is told and what it hands back, as files in the folder that it runs in.
# Rscript protocol.R [HELPERS.R] WORKER.R runs one.

job <- jsonlite::read_json("job.json")
invisible(Sys.setlocale("LC_COLLATE", "C"))  # factors get the baselines that they have in Python
data <- read.csv("table.csv", stringsAsFactors = TRUE)
set.seed(job$seed)

now <- function() {
  if (job$clock == "cpu") sum(proc.time()[1:2]) else as.numeric(Sys.time())
}

# Tell the supervisor that the time limit runs from here.
start_clock <- function() {
  cat(".", file = "started", append = TRUE)
  now()
}

finish <- function(draws, packages, ...) {
  if (!is.null(draws)) write.csv(draws, "draws.csv", row.names = FALSE)
  versions <- sapply(packages, function(name) format(packageVersion(name)), simplify = FALSE)
  versions$R <- format(getRversion())
  if ("rjags" %in% packages) versions$JAGS <- format(rjags::jags.version())
  jsonlite::write_json(list(versions = versions, ...), "outcome.json", auto_unbox = TRUE, digits = NA)
  quit()
}

# How long a Gibbs chain should be, given what starting and one iteration cost. If the shortest
# useful chain would pass the limit, stop now and say how long that chain would have taken.
plan_chain <- function(setup, each, packages, most = 50000) {
  draws <- min(most, max(job$least_draws, floor(job$budget / each)))
  burn <- min(500, max(50, draws %/% 10))
  seconds <- setup + each * (burn + draws)
  if (seconds > job$limit && draws == job$least_draws) {
    finish(NULL, packages, status = "time", seconds = seconds)
  }
  list(burn = burn, draws = draws)
}

# For samplers that cannot be resumed: cost `run(burn, draws)` by short trials, then time one call.
timed_chain <- function(run, packages) {
  cost <- function(draws) {
    start <- start_clock()
    run(0, draws)
    now() - start
  }
  setup <- cost(2)
  if (setup < 2) setup <- cost(2)  # the first call also loaded code
  draws <- 8
  while ((extra <- cost(2 + draws) - setup) < max(0.2, setup / 2)) draws <- draws * 4
  plan <- plan_chain(setup, extra / draws, packages)
  start <- start_clock()
  fit <- run(plan$burn, plan$draws)
  seconds <- now() - start
  share <- plan$draws / (plan$burn + plan$draws)
  list(fit = fit, seconds = seconds, drawing = max(seconds - setup, seconds / 2) * share)
}

for (script in commandArgs(trailingOnly = TRUE)) source(script)
