"""Runs one night, prints each patch that passed the gate, and approves it if you agree.

Usage: python night_and_approve.py WORKSPACE
"""

import sys

from nightschool import Workspace

if __name__ == "__main__":
    workspace = Workspace(sys.argv[1])
    night = workspace.evolve()
    print(f"{night.run} ran {night.episodes} episodes and gated {len(night.patches)} patches.")

    for patch in night.patches:
        if patch.status == "pending":
            print(workspace.show(patch.id).diff)
            if input(f"It gains {patch.gain:.0%} on the held-out tasks. Approve it? [y/N] ") == "y":
                print(workspace.approve(patch.id, why="I read the diff."))
