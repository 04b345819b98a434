"""Estimates from a lazy design, a batch at a time, in memory that grows with PSUs and domains but not with rows."""
