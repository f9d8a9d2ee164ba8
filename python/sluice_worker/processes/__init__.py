"""Runs a user's rewards, tools and environments in processes of their own."""
