"""Regression models. `family.py` says what a model must give; each model is one file."""
