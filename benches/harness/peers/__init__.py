"""Each peer's way to run a kernel."""
