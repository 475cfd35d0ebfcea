"""Compares Sluice with nginx, HAProxy and OpenResty by CPU time per request. Run it through scripts/bench."""


class BenchError(Exception):
    """A run that gives no valid result."""
