"""Runs the real playbooks and plugins in the test's own process, fast enough for hundreds of runs."""
