"""Turns rows and messages into token ids, and sampled ids into messages."""
