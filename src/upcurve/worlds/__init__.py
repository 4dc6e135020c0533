"""Worlds: simulated sources of outcomes."""

from upcurve.worlds._base import World
from upcurve.worlds._catalogue import Catalogue
from upcurve.worlds._customers import Customers
from upcurve.worlds._drawn import Between, Drawn, OneOf
from upcurve.worlds._drifting import Drifting
from upcurve.worlds._labelled import Clusters, Labelled
from upcurve.worlds._reneging import Reneging
from upcurve.worlds._rising import CaseType, Rising, Tabulated
from upcurve.worlds._segments import Segments
from upcurve.worlds._stationary import Bernoulli, Binomial, Exponential, Gamma, Gaussian, Poisson
from upcurve.worlds._tickets import TicketShifts
from upcurve.worlds._workforce import Workforce

__all__ = [
    "Bernoulli",
    "Between",
    "Binomial",
    "CaseType",
    "Catalogue",
    "Clusters",
    "Customers",
    "Drawn",
    "Drifting",
    "Exponential",
    "Gamma",
    "Gaussian",
    "Labelled",
    "OneOf",
    "Poisson",
    "Reneging",
    "Rising",
    "Segments",
    "Tabulated",
    "TicketShifts",
    "Workforce",
    "World",
]
