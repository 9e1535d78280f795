"""Times Roneo beside its peers, and writes the performance page."""
