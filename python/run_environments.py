"""Steps Gymnasium environments for a rollout actor, in any Python from 3.9 on that has gymnasium.

It reads a line of JSON, and answers with the spaces. Then it reads "r" and a seed (int64), or "s"
and the actions (float32), to reset or to step. It answers each with a row of float32 for each
environment: the reward, terminated, done, the observation reached, and the observation to act on.
An answer starts with its length (int64), which is negative before the text of an error.
rollout/control/environments.h defines the rows, and rollout/environment_program.cpp speaks the same
protocol for environments in C++.
"""

import sys

if __name__ == "__main__":  # This is false in the children that multiprocessing spawns.
    from sluice_scorer import control

    del sys.path[0]  # The user's code must not import from this folder.
    control.main()
