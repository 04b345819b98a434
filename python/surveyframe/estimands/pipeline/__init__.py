"""Several aggregates in one call, and arithmetic between them."""
