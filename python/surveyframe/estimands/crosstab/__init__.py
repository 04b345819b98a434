"""A tab book: each question against the total and each banner variable, with significance letters."""
