"""What Sluice leaves to Python's libraries: downloads, data, chat templates, tokens and W&B."""
