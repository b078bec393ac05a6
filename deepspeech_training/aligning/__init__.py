"""`align`: long recordings and their running text to clips. `job.py` has the steps in order."""
