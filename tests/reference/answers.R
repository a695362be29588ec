# R's answer to each problem in a JSON file, iterated to the fixed point: Rscript answers.R PROBLEMS ANSWERS
suppressMessages({library(jsonlite); library(splines); library(sandwich)})

# Beside an outlier, vcovHC's products of matrices lose digits. Where it agrees this far, the same from QR has them all.
robust_errors <- function(fit, kind) {
  errors <- sqrt(diag(vcovHC(fit, kind)))
  kept <- seq_len(fit$rank)
  influence <- backsolve(qr.R(fit$qr)[kept, kept, drop = FALSE], t(qr.Q(fit$qr)[, kept, drop = FALSE]))
  scale <- switch(kind, HC0 = 1, HC1 = nobs(fit) / fit$df.residual, (1 - hatvalues(fit))^-(if (kind == "HC2") 1 else 2))
  refined <- sqrt(drop(influence^2 %*% (fit$weights * fit$residuals^2 * scale)))
  agree <- which(abs(refined / errors - 1) < 1e-4)
  replace(errors, agree, refined[agree])
}

link_of <- function(name, options) {
  custom <- function(linkfun, linkinv, mu.eta, valideta = function(eta) TRUE)
    structure(list(linkfun = linkfun, linkinv = linkinv, mu.eta = mu.eta, valideta = valideta, name = name),
              class = "link-glm")
  inside <- function(p) pmin(pmax(p, 1e-300), 1 - 2^-53)
  p <- options$exponent
  df <- options$shapes
  switch(name,
    inverse_squared = make.link("1/mu^2"),
    loglog = custom(function(mu) -log(-log(mu)), function(eta) inside(exp(-exp(-eta))),
                    function(eta) pmax(exp(-eta - exp(-eta)), 1e-300)),
    power = custom(function(mu) mu^p, function(eta) eta^(1 / p), function(eta) eta^(1 / p - 1) / p,
                   function(eta) all(is.finite(eta) & eta > 0)),
    quantile = custom(function(mu) qt(mu, df), function(eta) inside(pt(eta, df)), function(eta) dt(eta, df)),
    make.link(name))
}

family_of <- function(options, theta) {
  link <- link_of(options$link, options$link_options)
  family <- switch(options$family,
    gamma = Gamma(link), inverse_gaussian = inverse.gaussian(link),
    negative_binomial = MASS::negative.binomial(theta, link),
    tweedie = statmod::tweedie(options$family_options$variance_power, 0),
    get(options$family)(link))
  family[c("linkfun", "linkinv", "mu.eta", "valideta")] <- link[c("linkfun", "linkinv", "mu.eta", "valideta")]
  if (options$family %in% c("tweedie", "inverse_gaussian")) family$validmu <- function(mu) all(is.finite(mu) & mu > 0)
  family
}

answer <- function(problem) {
  options <- problem$options
  data <- as.data.frame(problem$columns)
  if (!is.null(options$frequency_weights)) data <- data[rep(seq_len(nrow(data)), data$w), ]
  data$.weight <- if (is.null(options$weights) && is.null(options$sampling_weights)) 1 else data$w
  data$.offset <- if (!is.null(options$exposure)) log(data$e) else if (!is.null(options$offset)) data$o else 0
  formula <- as.formula(problem$formula)
  theta <- options$family_options$theta
  free_theta <- options$family == "negative_binomial" && is.null(theta)
  if (free_theta) theta <- 3
  run <- function(...) glm(formula, family_of(options, theta), data, weights = .weight, offset = .offset, ...)
  environment(formula) <- environment()
  fit <- run(maxit = 100)
  x <- model.matrix(fit)
  start <- function(fit) ifelse(is.na(coef(fit)), 0, coef(fit))
  step <- fit
  settled <- FALSE
  for (iteration in 1:300) {
    before <- c(step$linear.predictors)
    theta_before <- theta
    if (free_theta) theta <- exp(optimize(function(t)
      sum(fit$prior.weights * dnbinom(fit$y, size = exp(t), mu = step$fitted.values, log = TRUE)),
      c(-8, 14), maximum = TRUE, tol = 1e-12)$maximum)
    following <- tryCatch(glm.fit(x, fit$y, fit$prior.weights, start(step), offset = data$.offset,
      family = family_of(options, theta), control = list(maxit = 1), intercept = FALSE), error = function(e) NULL)
    if (is.null(following) || following$boundary || following$rank != fit$rank) break
    step <- following
    settled <- max(abs(step$linear.predictors - before)) <= 1e-10 * max(abs(before)) &&
      (!free_theta || abs(theta / theta_before - 1) < 1e-6)
    if (settled) break
  }
  if (settled) fit <- tryCatch(run(start = start(step)), error = function(e) { settled <<- FALSE; fit })
  if (!settled && free_theta) theta <- 3
  fixed <- options$family %in% c("binomial", "poisson", "negative_binomial")
  dispersion <- if (fixed) 1 else sum(residuals(fit, "pearson")^2) / fit$df.residual
  errors <- sqrt(diag(summary(fit, dispersion = dispersion)$cov.scaled))
  robust <- if (is.null(options$sampling_weights)) options$covariance else "HC0"
  if (!is.null(robust)) errors <- robust_errors(fit, robust)
  if (all(data$.offset == 0) && attr(terms(fit), "intercept")) fit$null.deviance <- sum(family(fit)$dev.resids(
    fit$y, rep(weighted.mean(fit$y, fit$prior.weights), nrow(data)), fit$prior.weights))
  first <- !duplicated(sub("\\..*", "", rownames(data)))
  list(settled = settled, estimates = I(unname(coef(fit))), std_errors = I(unname(errors[names(coef(fit))])),
       eta = I(unname(fit$linear.predictors[first])), theta = theta, df_residual = fit$df.residual,
       dispersion = dispersion, aic = fit$aic + 2 * free_theta, null_deviance = fit$null.deviance)
}

files <- commandArgs(TRUE)
problems <- fromJSON(files[1], simplifyDataFrame = FALSE)
answers <- lapply(problems, function(p) tryCatch(suppressWarnings(answer(p)), error = function(e) list(error = conditionMessage(e))))
write_json(answers, files[2], auto_unbox = TRUE, digits = I(17), na = "null", null = "null")
