"""Runs users' agents, and answers the API calls that they or the clients of `sluice serve` make."""
