"""The posterior that is kept up as outcomes arrive. `docs/foresight.md` describes the method.

`state` holds it and `updates` feeds it. Outcomes are summed in bins of experience (`evidence`).
From digests of those come an arm's weighted candidate curves (`candidates`, `posterior`), under a
prior that the other arms shape (`hyperprior`, `pooling`). The caller decides when to digest.
"""
