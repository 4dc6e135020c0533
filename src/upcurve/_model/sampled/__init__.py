"""The posterior of a whole log, by Markov chains. `docs/fit.md` describes the method."""
