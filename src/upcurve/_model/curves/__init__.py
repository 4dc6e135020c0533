"""Each arm's learning curve, as weighted candidates. `docs/foresight.md` describes the method.

Outcomes are summed in bins of experience (`evidence`). From digests of those come an arm's
candidate curves (`candidates`, `posterior`), under a prior that the other arms shape (`hyperprior`,
`pooling`). The caller decides when to digest.
"""
