"""The work that Sluice leaves to Python: downloads, data, chat templates, tokenizing and W&B."""
