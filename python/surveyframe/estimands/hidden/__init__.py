"""The distribution of a hidden amount, and posterior means."""
