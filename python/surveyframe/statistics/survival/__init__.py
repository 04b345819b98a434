"""Risk sets, and what Kaplan-Meier curves, log-rank tests and Cox models make of them."""
