"""Runs users' rewards, tools and environments, in any Python from 3.9 on, with no package."""

import sys

if __name__ == "__main__":  # Not so in the children that multiprocessing spawns.
    from sluice_scorer import process

    del sys.path[0]  # This folder is not the user's to import from.
    process.main()
