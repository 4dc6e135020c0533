"""The process that compiles a bandit's policy in the background."""

import contextlib
import os
import pickle
import sys

from upcurve._live.learning.learner import Learner

if __name__ == "__main__":
    with contextlib.suppress(OSError):
        os.nice(5)
    Learner(*pickle.load(sys.stdin.buffer))
