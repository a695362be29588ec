# The R peers, behind the protocol of worker.py. A task takes a job and returns `run`, which is timed, and `read`.

cores <- parallel::detectCores()
frame <- NULL

read_frame <- function(job) {
  file <- file(job$file, "rb")
  on.exit(close(file))
  columns <- lapply(setNames(nm = job$columns), function(name) readBin(file, "double", job$n_rows))
  for (name in job$factors) columns[[name]] <- factor(as.integer(columns[[name]]))
  list2DF(columns)
}

family_of <- function(job) get(sub("gamma", "Gamma", job$family))(job$link)
offset_of <- function(job, frame) if (is.null(job$exposure)) numeric(nrow(frame)) else log(frame[[job$exposure]])
predictors <- function(job) reformulate(unlist(c(job$numbers, job$factors)))
formula_of <- function(job) {
  reformulate(unlist(c(job$numbers, job$factors, sprintf("offset(log(%s))", job$exposure))), job$response)
}
answer <- function(names, ...) setNames(Map(function(...) I(unname(c(...))), ...), names)

check_dense_design <- function(job) {
  size <- 8 * job$n_rows * length(job$names)
  if (size > 4e9) stop(sprintf("needs a dense design of %.0f GB", size / 1e9))
}

tasks <- list()

tasks$glm <- function(job, frame) {
  check_dense_design(job)
  list(
    run = function() coef(summary(glm(formula_of(job), family_of(job), frame))),
    read = function(table) answer(job$names, table[, 1], table[, 2])
  )
}

tasks$fastglm <- function(job, frame) {
  check_dense_design(job)
  loadNamespace("fastglm")
  terms <- terms(predictors(job))
  family <- family_of(job)
  list(
    run = function() {
      x <- model.matrix(terms, model.frame(terms, frame, na.action = NULL))
      y <- frame[[job$response]]
      # fastglm() adds the likelihood and the null deviance to this, and is slower.
      fit <- fastglm::fastglmPure(x, y, family, offset = offset_of(job, frame), method = 2)
      if (job$family == "gamma") fit$se <- fit$se * sqrt(sum((y / fit$fitted.values - 1)^2) / fit$df.residual)
      fit
    },
    read = function(fit) answer(job$names, fit$coefficients, fit$se)
  )
}

tasks$fixest <- function(job, frame) {
  fixest::setFixest_nthreads(cores)
  parts <- c(paste(job$numbers, collapse = " + "), paste(job$factors, collapse = " + "))
  formula <- as.formula(paste(job$response, "~", paste(parts[nzchar(parts)], collapse = " | ")))
  offset <- if (!is.null(job$exposure)) reformulate(sprintf("log(%s)", job$exposure))
  uncorrected <- fixest::ssc(K.adj = FALSE)
  list(
    run = function() {
      fit <- fixest::feglm(formula, frame, family_of(job), offset = offset, notes = FALSE)
      fixest::coeftable(fit, vcov = "iid", ssc = uncorrected)
    },
    read = function(table) answer(rownames(table), table[, 1], table[, 2])
  )
}

# The analyses start from a glm, which is not timed. It takes long to make, so it starts at the answer and is kept.
fitted_glm <- function(job, frame) {
  path <- paste0(job$file, ".rds")
  if (file.exists(path)) return(readRDS(path))
  x <- model.matrix(predictors(job), frame)
  start <- fastglm::fastglmPure(
    x, frame[[job$response]], family_of(job), offset = offset_of(job, frame), method = 2, tol = 1e-12
  )$coefficients
  formula <- formula_of(job)
  environment(formula) <- globalenv()
  fit <- do.call(glm, list(formula, family_of(job), quote(frame), start = start))
  fit$call$start <- NULL
  saveRDS(fit, paste0(path, ".partial"), compress = FALSE)
  file.rename(paste0(path, ".partial"), path)
  fit
}

tasks$car <- function(job, frame) {
  loadNamespace("car")
  fit <- fitted_glm(job, frame)
  dispersion <- summary(fit)$dispersion
  list(
    run = function() car::Anova(fit, type = 2),
    read = function(table) answer(rownames(table), table[["LR Chisq"]] * dispersion)
  )
}

tasks$sandwich <- function(job, frame) {
  loadNamespace("sandwich")
  fit <- fitted_glm(job, frame)
  list(
    run = function() sandwich::vcovHC(fit, type = job$covariance),
    read = function(covariance) answer(job$names, coef(fit), sqrt(diag(covariance)))
  )
}

tasks$marginaleffects <- function(job, frame) {
  loadNamespace("marginaleffects")
  fit <- fitted_glm(job, frame)
  list(
    run = function() marginaleffects::avg_slopes(fit, variables = unlist(job$variables), newdata = frame),
    read = function(table) {
      code <- sub(" .*", "", table$contrast)
      answer(ifelse(table$term %in% job$factors, paste(table$term, code), table$term), table$estimate, table$std.error)
    }
  )
}

tasks$glmnet <- function(job, frame) {
  loadNamespace("glmnet")
  parallel <- requireNamespace("doMC", quietly = TRUE)
  if (parallel) doMC::registerDoMC(cores)
  with_data <- function(fitter, ...) {
    x <- Matrix::sparse.model.matrix(predictors(job), frame)[, -1]
    offset <- if (!is.null(job$exposure)) offset_of(job, frame)
    fitter(x, frame[[job$response]], offset = offset, family = job$family, ...)
  }
  list(
    run = function() with_data(glmnet::cv.glmnet, nfolds = job$folds, parallel = parallel && job$n_rows > 1e4),
    read = function(search) {
      fit <- with_data(glmnet::glmnet, lambda = job$strength, thresh = 1e-11)
      answer(job$numbers, coef(fit)[job$numbers, 1])
    }
  )
}

serve <- function() {
  input <- file("stdin", "r")
  while (length(line <- readLines(input, 1))) {
    reply <- tryCatch(
      if (line == "run") {
        measured <- measure(trial)
        measured["figure"]
      } else if (line == "read") {
        list(answer = trial$read(measured$result))
      } else {
        job <- jsonlite::fromJSON(line)
        frame <<- read_frame(job)  # Where a fitted model's call looks for it.
        trial <- tasks[[job$task]](job, frame)
        list(ready = TRUE)
      },
      error = function(error) list(skipped = conditionMessage(error))
    )
    cat(jsonlite::toJSON(reply, auto_unbox = TRUE, digits = NA, na = "string"), "\n")
    flush(stdout())
  }
}

measure <- function(trial) {
  now <- function() as.numeric(Sys.time())
  best <- Inf
  end <- now() + 0.1
  repeat {
    start <- now()
    result <- trial$run()
    stop <- now()
    best <- min(best, stop - start)
    if (stop > end) return(list(figure = best, result = result))
  }
}

serve()
