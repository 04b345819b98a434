# Remakes splines.json: Rscript tests/formula/splines.R
library(splines)
x <- round(100 * (1:60 / 60)^2, 1)
data <- data.frame(x = x, zeros = pmax(x - 25, 0), top = pmin(x, 30), rare = pmax(x - 70, 0), capped = pmin(x, 5))
new <- c(-20, 0, 0.05, 5, 12.5, 30, 64, 100, 130)
terms <- c(
  "ns(x)", "ns(x, 2)", "ns(x, df = 5)", "ns(x, df = 4, intercept = TRUE)", "ns(x, knots = c(50, 10))",
  "ns(x, df = 3, Boundary.knots = c(10, 70))", "ns(x, knots = 30, Boundary.knots = c(-5, 120))",
  "ns(zeros, df = 4)", "ns(top, df = 4)", "ns(zeros, df = 6)",
  "bs(x)", "bs(x, df = 6)", "bs(x, df = 3, degree = 1)", "bs(x, df = 5, degree = 2, intercept = TRUE)",
  "bs(x, knots = c(10, 10, 50))", "bs(x, df = 5, Boundary.knots = c(10, 70))", "bs(x, df = 6, knots = 20)",
  "bs(zeros, df = 5)", "bs(zeros, df = 8)", "bs(top, df = 5)", "bs(top, df = 8)", "bs(rare, df = 5)",
  "bs(capped, df = 5)", "poly(x, 3)", "poly(x, 2, raw = TRUE)",
  "scale(x)", "scale(x, center = FALSE)", "scale(x, scale = FALSE)", "scale(x, center = 50, scale = 10)", "scale(x, center = 50)"
)
columns <- function(term) {
  frame <- model.frame(reformulate(term), data)
  rows <- as.data.frame(lapply(data, function(column) new))
  unname(t(model.matrix(terms(frame), model.frame(terms(frame), rows, na.action = na.pass))[, -1, drop = FALSE]))
}
stored <- list(data = as.list(data), new = new, columns = suppressWarnings(sapply(terms, columns, simplify = FALSE)))
writeLines(jsonlite::toJSON(stored, digits = I(12), na = "null"), "tests/formula/splines.json")
