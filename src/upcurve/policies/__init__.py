"""Policies: descriptions of how to choose. They hold no learned state."""

from upcurve._engine.protocol import Ask, Case
from upcurve._engine.samplers import Stream
from upcurve.policies._base import Policy, Setting
from upcurve.policies._bayesian.bayes_ucb import BayesUCB
from upcurve.policies._bayesian.gpucb import GPUCB
from upcurve.policies._bayesian.ids import IDS
from upcurve.policies._bayesian.knowledge_gradient import KnowledgeGradient
from upcurve.policies._bayesian.thompson import Thompson
from upcurve.policies._classic.bmle import BMLE
from upcurve.policies._classic.epsilon_greedy import EpsilonGreedy
from upcurve.policies._classic.explore_then_commit import ExploreThenCommit
from upcurve.policies._classic.klucb import KLUCB
from upcurve.policies._classic.moss import MOSS
from upcurve.policies._classic.ucb import UCB
from upcurve.policies._classic.ucb_tuned import UCBTuned
from upcurve.policies._classic.uniform import Uniform
from upcurve.policies._contextual import contextual_mdp  # noqa: F401 (studies name it)
from upcurve.policies._contextual.hrucb import HRUCB
from upcurve.policies._contextual.linucb import LinBMLE, LinUCB
from upcurve.policies._foresight import Foresight
from upcurve.policies._rising.lthompson import LThompson
from upcurve.policies._rising.lucb import LUCB
from upcurve.policies._rising.rising_ucb import RisingUCB

__all__ = [
    "BMLE",
    "GPUCB",
    "HRUCB",
    "IDS",
    "KLUCB",
    "LUCB",
    "MOSS",
    "UCB",
    "Ask",
    "BayesUCB",
    "Case",
    "EpsilonGreedy",
    "ExploreThenCommit",
    "Foresight",
    "KnowledgeGradient",
    "LThompson",
    "LinBMLE",
    "LinUCB",
    "Policy",
    "RisingUCB",
    "Setting",
    "Stream",
    "Thompson",
    "UCBTuned",
    "Uniform",
]
