"""Testing a model: error rates, reports, and the search for a scorer's weights."""
