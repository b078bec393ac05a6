"""What runs the network. Each backend supplies what operations.py lists, and knows no topology."""
