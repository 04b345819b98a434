# Remakes survival.json, from the root of the project: Rscript tests/reference/survival.R
library(survey)
data <- read.csv("tests/reference/households.csv")
data$edu <- factor(data$edu, c("school", "college", "degree"))
data$employed <- data$employed == "true"
data$time <- ceiling(data$spend / 4)
data$entry <- floor(data$time * (data$visits %% 3) / 4)
design <- svydesign(~psu, strata = ~region, weights = ~w, nest = TRUE, data = data)
new <- data.frame(age = c(30, 60), edu = c("school", "degree"), sex = c("f", "m"))
times <- c(5, 8, 12)
cox <- function(formula, ties) {
  fit <- eval(bquote(svycoxph(.(as.formula(formula)), design, method = .(ties))))
  plain <- eval(bquote(coxph(.(as.formula(formula)), data, weights = w, ties = .(ties))))
  list(
    formula = formula, ties = ties, estimate = unname(coef(fit)), std_error = unname(SE(fit)),
    survival = c(summary(survfit(plain, new), times = times)$surv), martingale = unname(head(residuals(plain), 10))
  )
}
formulas <- c("Surv(time, employed) ~ age + edu", "Surv(entry, time, employed) ~ age * edu + strata(sex)")
curve <- function(formula) summary(survfit(formula, data, weights = w), times = times)$surv
expected <- list(
  cox = c(lapply(formulas, cox, "efron"), lapply(formulas, cox, "breslow")),
  km = curve(Surv(time, employed) ~ sex),
  km_late = curve(Surv(entry, time, employed) ~ sex),
  logrank = unname(svylogrank(Surv(time, employed) ~ edu, design, method = "score")["Chisq"]),
  kappa = with(list(k = svykappa(~ employed + young, update(design, young = age < 50))), unname(c(coef(k), SE(k)))),
  alpha = unname(svycralpha(~ income + spend + age, design))
)
jsonlite::write_json(expected, "tests/reference/survival.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
