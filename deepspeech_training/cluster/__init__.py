"""Workers on many machines: who they are, how they meet and watch each other, and the sums that they share."""
