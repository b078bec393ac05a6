"""Making scorers, from text or from an existing language model."""
