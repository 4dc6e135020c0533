"""The model of outcomes that Foresight and `fit` share.

On a family's link scale, a case's mean is its arm's curve at its experience, plus the effects of
its case mix. The modules here define those parts, and load without Numba. Two engines infer them:
`online`, compiled and an outcome at a time, and `sampled`, by Markov chains over a whole log.
"""
