"""The model of outcomes that Foresight and `fit` share.

On a family's link scale, a case's mean is its arm's curve at its experience, plus the effects of
its case mix. `refit` fits that to the `cases` by Laplace's method, for Foresight and `beliefs`.
`sampled` runs Markov chains over a whole log, for `fit`, and loads without Numba.
"""
