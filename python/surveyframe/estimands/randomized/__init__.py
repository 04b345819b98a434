"""Estimates of what a randomizing device hides."""
