"""What a wheel adds to the recogniser: its own model, its command line and the stock clients' interface."""
