"""Runs users' rewards, tools and environments, in any Python from 3.9 on, without packages."""

import sys

if __name__ == "__main__":  # This is false in the children that multiprocessing spawns.
    from sluice_scorer import process

    del sys.path[0]  # The user's code must not import from this folder.
    process.main()
