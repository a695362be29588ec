# Simulates a table and writes it, with R's answers for it, to answers.json.
# Run from this folder. Each part needs its own packages: Rscript answers.R clusters profiles nets firth tweedie

set.seed(20)
n <- 240
d <- data.frame(
  x = round(rnorm(n), 3), year = sample(1990:2020, n, TRUE), g = sample(letters[1:4], n, TRUE),
  shop = sprintf("s%02d", rep(1:60, 4)), firm = sample(25, n, TRUE), w = round(runif(n, 0.5, 2), 2),
  trials = sample(2:6, n, TRUE), stringsAsFactors = TRUE
)
d$z <- round(0.8 * d$x + 0.6 * rnorm(n), 3)
d$chain <- (as.integer(d$shop) - 1) %/% 2
eta <- 0.6 * d$x - 0.3 * d$z + 0.02 * (d$year - 2005) + 0.3 * (d$g == "b") + rnorm(25, 0, 0.3)[d$firm]
d$event <- rbinom(n, 1, plogis(eta))
d$wins <- rbinom(n, d$trials, plogis(eta))
d$count <- rpois(n, 4 * d$w * exp(eta))
d$amount <- round(rgamma(n, 3, 3 / exp(1 + eta)), 4)
d$level <- round(10 + 4 * eta + rnorm(n, 0, 2), 3)
d$cost <- round(rgamma(n, 2 * rpois(n, d$w * exp(eta / 2)), 2 * d$w / exp(eta / 2)), 4)
d$skewed <- round(exp(1 + eta / 2 + rnorm(n, 0, 0.4 * exp(eta / 4))), 4)
d$rare <- d$event * (d$g != "d")
d$rare_first <- d$count * (d$g != "a")
d$sure <- as.integer(d$x > 0.2)
# The folds that seed 0 deals to 240 rows, five ways.
fold <- 1 + as.integer(strsplit(paste0(
  "01234401231234001234401231234040123234012340134012401233401240123012340123423401",
  "40123401230123434012401233401240123340121234034012012344012312340234013401234012",
  "34012012341234012340340124012323401123400123412340012342340101234123401234012340"
), "")[[1]])

exact <- glm.control(epsilon = 1e-15, maxit = 200)
case <- function(formula, options, ...) list(formula = formula, options = options, ...)
refit <- function(formula, family, ...) {
  fit <- glm(formula, family, d, control = exact, ...)
  for (i in 1:5) fit <- glm(formula, family, d, control = exact, start = coef(fit), ...)
  fit
}
parts <- list()

parts$clusters <- function() {
  one <- function(formula, family, cluster, options) {
    fit <- refit(as.formula(formula), family)
    errors <- sqrt(diag(sandwich::vcovCL(fit, d[[cluster]], type = "HC0")))
    case(formula, c(options, cluster = cluster), std_errors = errors, n_clusters = length(unique(d[[cluster]])))
  }
  list(
    one("level ~ x + year + g", gaussian(), "firm", list()),
    one("amount ~ x * g", Gamma("log"), "shop", list(family = "gamma", link = "log")),
    one("cbind(wins, trials - wins) ~ x + g", binomial("probit"), "firm", list(family = "binomial", link = "probit")),
    one("count ~ x + shop", poisson(), "firm", list(family = "poisson")),
    one("count ~ x + z + shop", poisson(), "chain", list(family = "poisson")),
    one("count ~ x + shop", poisson(), "level", list(family = "poisson"))
  )
}

# R's confint interpolates, so the roots are found here by refitting with the coefficient as an offset.
roots <- function(rise, start, unit) {
  side <- function(way) {
    far <- start + way * 12 * unit
    if (rise(far) < 0) NA else uniroot(rise, sort(c(start, far)), tol = 1e-12)$root
  }
  c(side(-1), side(1))
}

parts$profiles <- function() {
  one <- function(formula, family, options, level = 0.95) {
    close <- glm.control(epsilon = 1e-13, maxit = 200) # Any closer, and a separated fit loses its way.
    fit <- suppressWarnings(glm(as.formula(formula), family, d, control = close))
    x <- model.matrix(fit)
    errors <- sqrt(diag(vcov(fit)))
    limits <- sapply(seq_len(ncol(x)), function(j) {
      rise <- function(value) {
        held <- suppressWarnings(glm.fit(
          x[, -j, drop = FALSE], fit$y, fit$prior.weights, offset = value * x[, j], family = family, control = close,
          start = if (family$link == "logit") coef(fit)[-j]
        ))
        (held$deviance - fit$deviance) / summary(fit)$dispersion - qchisq(level, 1)
      }
      if (errors[j] < 100) roots(rise, coef(fit)[j], errors[j] / 3) else roots(rise, 8 * sign(coef(fit)[j]), 0.65)
    })
    case(formula, c(options, intervals = "profile", confidence_level = level), lower = limits[1, ], upper = limits[2, ])
  }
  list(
    one("level ~ x + year", gaussian(), list()),
    one("amount ~ x + g", Gamma("log"), list(family = "gamma", link = "log"), 0.9),
    one("cbind(wins, trials - wins) ~ x + year", binomial("cloglog"), list(family = "binomial", link = "cloglog")),
    one("count ~ 0 + g + x", quasipoisson(), list(family = "quasipoisson")),
    one("count ~ x + shop", poisson(), list(family = "poisson")),
    one("rare ~ x + g", binomial(), list(family = "binomial")),
    one("rare_first ~ x + g", poisson(), list(family = "poisson"))
  )
}

parts$nets <- function() {
  glmnet::glmnet.control(epsnr = 1e-14, mxitnr = 500, thresh = 1e-22, maxit = 1e7)
  one <- function(formula, family, options, l1_ratio, strength = NULL) {
    model <- terms(as.formula(formula))
    x <- model.matrix(model, d)
    intercept <- attr(model, "intercept") == 1
    arguments <- list(
      x = if (intercept) x[, -1] else x, y = d[[all.vars(model)[1]]], family = family, alpha = l1_ratio,
      intercept = intercept, weights = if (!is.null(options$weights)) d$w,
      offset = if (!is.null(options$exposure)) log(d$w)
    )
    estimates <- function(fit, s) as.vector(coef(fit, s = s))[if (intercept) TRUE else -1]
    if (!is.null(strength)) {
      fit <- do.call(glmnet::glmnet, c(arguments, list(lambda = strength)))
      options$penalty <- list(strength = strength, l1_ratio = l1_ratio)
      return(case(formula, options, estimates = estimates(fit, strength)))
    }
    strengths <- do.call(glmnet::glmnet, arguments)$lambda[1:40]
    cv <- do.call(glmnet::cv.glmnet, c(arguments, list(lambda = strengths, foldid = fold, type.measure = "deviance")))
    options$penalty <- list(l1_ratio = l1_ratio, folds = 5, rule = "one_se")
    case(formula, options,
      estimates = estimates(cv, "lambda.1se"), strengths = strengths, cv_deviance = cv$cvm, cv_std_error = cv$cvsd,
      strength_min = cv$lambda.min, strength_one_se = cv$lambda.1se
    )
  }
  list(
    one("level ~ x + z + year + g", "gaussian", list(), 0, 0.7),
    one("level ~ x + z + year + shop", "gaussian", list(weights = "w"), 0.4, 0.2),
    one("level ~ 0 + x + z + w", "gaussian", list(), 0.5, 0.3),
    one("sure ~ x + z + g", "binomial", list(family = "binomial"), 1, 0.01),
    one("event ~ x + z + g", binomial("probit"), list(family = "binomial", link = "probit"), 0.5, 0.02),
    one("amount ~ x + z + g", Gamma("log"), list(family = "gamma", link = "log"), 1, 0.03),
    one("count ~ x + shop + x:shop + z:shop + g:shop", "poisson", list(family = "poisson"), 0.9, 0.2),
    one("level ~ x + z + year + g + shop", "gaussian", list(weights = "w"), 1),
    one("event ~ x + z + year + g + shop", "binomial", list(family = "binomial"), 0.5),
    one("count ~ x + z + year + g + shop", "poisson", list(family = "poisson", exposure = "w"), 1)
  )
}

parts$firth <- function() {
  one <- function(formula, family, profile = FALSE) {
    fit <- glm(as.formula(formula), family, d,
      method = brglm2::brglmFit, type = "MPL_Jeffreys", epsilon = 1e-12, maxit = 5000, slowit = 0.5
    )
    options <- list(family = family$family, link = family$link, method = "firth")
    answer <- case(formula, options, estimates = coef(fit), std_errors = sqrt(diag(vcov(fit))), deviance = fit$deviance)
    if (!profile) return(answer)
    x <- model.matrix(fit)
    penalised <- function(beta) {
      eta <- drop(x %*% beta)
      mu <- family$linkinv(eta)
      information <- crossprod(x, x * family$mu.eta(eta)^2 / family$variance(mu))
      sum(family$dev.resids(fit$y, mu, 1)) - c(determinant(information)$modulus)
    }
    limits <- sapply(seq_len(ncol(x)), function(j) {
      rise <- function(value) {
        held <- function(others) penalised(append(others, value, j - 1))
        nlminb(coef(fit)[-j], held, control = list(rel.tol = 1e-14))$objective - penalised(coef(fit)) - qchisq(0.95, 1)
      }
      roots(rise, coef(fit)[j], answer$std_errors[j] / 2)
    })
    answer$options$intervals <- "profile"
    c(answer, list(lower = limits[1, ], upper = limits[2, ]))
  }
  c(
    lapply(c("probit", "cloglog", "cauchit"), function(link) one("rare ~ x + year + g", binomial(link))),
    list(
      one("rare ~ x + g", binomial(), TRUE), one("sure ~ x + z", binomial()), one("event ~ x + shop", binomial()),
      one("cbind(wins, trials - wins) ~ x * g", binomial()), one("rare_first ~ x + g", poisson(), TRUE)
    )
  )
}

parts$tweedie <- function() {
  one <- function(formula, options, range) {
    weight <- if (is.null(options$weights)) rep(1, n) else d$w
    at <- function(power) {
      family <- statmod::tweedie(power, 0)
      fit <- do.call(glm, list(as.formula(formula), family, d, weights = weight, control = exact))
      density <- function(phi) tweedie::dtweedie(fit$y, power = power, mu = fitted(fit), phi = phi / weight)
      best <- optimize(function(s) sum(log(density(exp(s)))), log(summary(fit)$dispersion) + c(-1, 1), maximum = TRUE, tol = 1e-9)
      list(variance_power = power, log_likelihood = best$objective, estimates = coef(fit))
    }
    power <- range[1]
    if (length(range) == 2) power <- optimize(function(p) at(p)$log_likelihood, range, maximum = TRUE, tol = 1e-7)$maximum
    if (length(range) == 1) options$family_options <- list(variance_power = power)
    c(case(formula, c(options, family = "tweedie")), at(power))
  }
  list(
    one("cost ~ x + g", list(), 1.2), one("cost ~ x + g", list(weights = "w"), 1.7), one("amount ~ x + g", list(), 2),
    one("amount ~ x + g", list(), 3), one("amount ~ x + g", list(), 2.4), one("cost ~ x + z + g", list(), c(1.15, 1.8)),
    one("cost ~ x + z", list(weights = "w"), c(1.15, 1.8)), one("skewed ~ x + z + year", list(), c(2.05, 3.5))
  )
}

answers <- if (file.exists("answers.json")) jsonlite::read_json("answers.json") else list()
answers$table <- as.list(d)
for (name in commandArgs(TRUE)) answers[[name]] <- parts[[name]]()
jsonlite::write_json(answers, "answers.json", auto_unbox = TRUE, digits = 12, na = "null", null = "null")
