"""The network's output to text: beam search, and the reading of scorers."""
