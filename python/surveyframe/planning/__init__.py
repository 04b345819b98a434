"""Planning a study: sample sizes, and simulation of an estimator."""
