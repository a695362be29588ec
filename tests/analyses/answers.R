# Simulates rows.csv and writes R's answers for it to answers.json. Run it from this folder: Rscript answers.R
suppressMessages({
  library(car); library(marginaleffects); library(MASS); library(sandwich); library(splines); library(statmod)
})
set.seed(11)
n <- 240
d <- data.frame(
  x = round(rnorm(n), 3), z = round(rexp(n) + 0.05, 3), flag = rbinom(n, 1, 0.4),
  a = sample(c("p", "q", "r"), n, TRUE, c(0.5, 0.3, 0.2)), b = sample(c("u", "v"), n, TRUE),
  code = sample(c(10, 20, 30), n, TRUE), wide = sprintf("w%02d", rep(1:60, 4)),
  time = round(runif(n, 0.3, 2), 2), w = sample(1:4, n, TRUE), trials = sample(5:30, n, TRUE)
)
eta <- with(d, 0.2 + 0.5 * x + 0.3 * log(z) + 0.4 * (a == "q") - 0.5 * (a == "r") * (b == "v") + 0.3 * flag)
d$yes <- rbinom(n, 1, plogis(eta))
d$hits <- rbinom(n, d$trials, pnorm(eta))
d$count <- rpois(n, 4 * exp(eta) * d$time)
d$spread <- rnbinom(n, mu = 3 * exp(eta), size = 2)
d$amount <- round(rgamma(n, 4 * d$w, 4 * d$w / exp(eta)), 4)
d$size <- round(eta + rnorm(n) / sqrt(d$w), 4)
write.csv(d, "rows.csv", row.names = FALSE, quote = FALSE)
d <- read.csv("rows.csv", stringsAsFactors = TRUE)
d$twin <- 2 * d$x + d$flag

exact <- glm.control(1e-14, 200)
fits <- list(
  logit = glm(yes ~ x * a + log(z) + flag, binomial, d, control = exact),
  probit = glm(cbind(hits, trials - hits) ~ x + log(z) + a * b, binomial("probit"), d, control = exact),
  poisson = glm(count ~ ns(x, 3) + a * b * flag + factor(code) + offset(log(time)), poisson, d, control = exact),
  gamma = glm(amount ~ x + I(x^2) + z * b + a, Gamma("log"), d, weights = w, control = exact),
  gaussian = glm(size ~ poly(x, 2) + a * b + z, gaussian, d, weights = w, control = exact),
  wide = glm(count ~ x + wide + a, quasipoisson, d, control = exact),
  no_intercept = glm(count ~ 0 + a * b + x, poisson, d, control = exact)
)
rows <- function(table) { table <- as.data.frame(table); table[!rownames(table) %in% c("NULL", "Residuals"), ] }
tests <- function(table) list(df = table$Df, p_value = table[[grep("^Pr", names(table))]])
with_sums <- function(fit) {
  old <- options(contrasts = c("contr.sum", "contr.poly")); on.exit(options(old)); update(fit)
}
averages <- function(fit, variables, ...) lapply(setNames(nm = variables), function(variable) {
  as.data.frame(avg_slopes(fit, variables = variable, numderiv = "richardson", ...))[c("estimate", "std.error")]
})

answers <- lapply(fits, function(fit) {
  f <- !fit$family$family %in% c("binomial", "poisson")
  list(
    type1 = tests(rows(anova(fit, test = if (f) "F" else "Chisq"))),
    type2 = tests(rows(Anova(fit, type = 2, test.statistic = if (f) "F" else "LR"))),
    type3 = tests(rows(Anova(with_sums(fit), type = 3, test.statistic = if (f) "F" else "LR"))),
    rows = lapply(list(
      fitted = fitted(fit), response = resid(fit, "response"), pearson = resid(fit, "pearson"),
      deviance = resid(fit), leverage = hatvalues(fit), cooks_distance = cooks.distance(fit)
    ), function(values) unname(values[1:12])),
    vif = if (attr(terms(fit), "intercept")) unname(suppressMessages(vif(fit))[, 1]),
    link_test = glm.scoretest(fit, fit$linear.predictors^2, summary(fit)$dispersion)
  )
})
answers$logit$effects <- averages(fits$logit, c("x", "z", "a", "flag"))
answers$probit$effects <- averages(fits$probit, c("z", "b"), wts = d$trials)
answers$poisson$effects <- averages(fits$poisson, c("x", "code", "a", "time"))
answers$gamma$effects <- averages(fits$gamma, c("x", "z", "b"))
answers$gaussian$effects <- averages(fits$gaussian, c("x", "a"))
answers$ratios <- as.data.frame(avg_comparisons(
  fits$logit, variables = "a", comparison = "lnratioavg", transform = exp, numderiv = "richardson"
))[c("estimate", "p.value", "conf.low", "conf.high")]
answers$curve <- as.data.frame(avg_predictions(
  fits$logit, variables = list(x = c(-1, 0, 2)), type = "response", numderiv = "richardson"
))[c("estimate", "std.error")]

robust <- vcovHC(fits$logit, "HC3")
answers$robust <- list(
  effects = averages(fits$logit, c("x", "a"), vcov = robust), covariance = unname(robust),
  type2 = tests(rows(suppressMessages(Anova(fits$logit, vcov. = robust, test.statistic = "Wald"))))
)
answers$hypothesis <- list(
  logit = linearHypothesis(fits$logit, c("aq = ar", "2 * x + x:aq - log(z) = 0.5"))[2, c("Chisq", "Pr(>Chisq)")],
  gamma = linearHypothesis(fits$gamma, c("I(x^2) = 0", "(Intercept) + bv = 0.1"), test = "F")[2, c("F", "Pr(>F)")]
)
aliased <- glm(count ~ x + flag + twin + a, poisson, d, control = glm.control(1e-10))
answers$aliased <- list(type1 = tests(rows(anova(aliased, test = "Chisq"))), drop1 = drop1(aliased)$Df[-1])

negative <- glm.nb(spread ~ x + a, d, control = glm.control(1e-12, 200))
answers$negative_binomial <- list(
  type2 = tests(rows(Anova(negative))),
  nested = anova(glm.nb(spread ~ x, d, control = glm.control(1e-12, 200)), negative)[2, 7],
  against_poisson = 2 * c(logLik(negative) - logLik(glm(spread ~ x + a, poisson, d)))
)
smaller <- glm(amount ~ poly(x, 2) + b, Gamma("log"), d, weights = w, control = exact)
answers$nested <- anova(update(smaller, . ~ x), smaller, fits$gamma, test = "F")[-1, c("Df", "F", "Pr(>F)")]

new <- data.frame(x = c(-1, 2), z = c(0.5, 3), a = c("p", "r"), b = c("v", "u"), w = c(1, 4))
answers$prediction <- unname(predict(
  lm(size ~ poly(x, 2) + a * b + z, d, weights = w), new, interval = "prediction", weights = new$w, level = 0.9
))
answers$quantile <- unname(qresid(glm(amount ~ x + a, Gamma("log"), d, weights = w, control = exact))[1:12])
dose <- glm(cbind(hits, trials - hits) ~ log(z), binomial("cloglog"), d, control = exact)
found <- dose.p(dose, p = c(0.5, 0.7))
answers$doses <- list(estimate = c(found), std_error = c(attr(found, "SE")))
jsonlite::write_json(answers, "answers.json", digits = I(11), dataframe = "columns", auto_unbox = FALSE, na = "null")
