"""Kernel-regression totals, weights and curves: from a design and its population frame to the smoother, and back."""
