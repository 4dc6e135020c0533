"""`simulate`: a fair comparison of policies."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Annotated

from pydantic import Field

from upcurve._cores import available_cores
from upcurve._descriptions import checked
from upcurve._engine.stream import settled_seed
from upcurve._errors import InputError
from upcurve._fairness import Caps, Floors
from upcurve._limits import MAX_WORKERS
from upcurve._simulation.delay import Delay
from upcurve._simulation.experiment import Experiment, Horizon, Lateness, Trials, labelled
from upcurve._simulation.oracles import Choice
from upcurve._simulation.result import Result
from upcurve._simulation.scheduling import on_executor, on_threads, progress_bar
from upcurve.policies import Policy
from upcurve.worlds import World

Workers = Annotated[int, Field(ge=1, le=MAX_WORKERS)]


def simulate(
    world: World,
    policies: Mapping[str, Policy | str] | Iterable[Policy | str] | Policy | str,
    *,
    horizon: int,
    trials: int = 100,
    seed: int | None = None,
    floors: Floors | None = None,
    caps: Caps | None = None,
    delay: Delay | int | None = None,
    lower_is_better: bool = False,
    oracle: Choice | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Result:
    """Run each policy for `horizon` decisions, `trials` times, against the same luck.

    The numbers depend on the seed alone, not on where they are computed or on the other policies.

    Parameters
    ----------
    world : World
        Where the outcomes come from.
    policies : Policy, str, or a list or mapping of them
        Policies or their names. A mapping's keys label them.
    horizon : int
        The decisions in a trial; in `worlds.Reneging`, the people, and in `worlds.Customers`,
        all customers' turns.
    trials : int, default 100
        The runs of each policy.
    seed : int, optional
        Drawn if left out, and then given by `Result.seed`.
    floors : Floors, optional
        Each arm's least probability, for the policies and the oracle.
    caps : Caps, optional
        Each arm's greatest probability, for the policies and the oracle.
    delay : Delay or int, optional
        How late outcomes arrive. A number is `Delay(steps)`.
    lower_is_better : bool, default False
        Seek low outcomes.
    oracle : {"best-arm", "dynamic"}, optional
        Regret is against the best single arm, unless arms share experience or some steadily get
        worse: then it is against the best sequence of arms. This insists on one of the two. With
        floors, caps or case types the oracle is a fixed allocation, which `Result.oracle` names.
        Worlds with drift, features or people have an oracle of their own.
    workers : int, optional
        Threads; one for each core by default.
    executor : concurrent.futures.Executor or Dask client, optional
        Runs the trials in place of the threads.
    progress : bool, optional
        Whether to show a bar; by default, where standard error is a terminal.

    Returns
    -------
    Result

    Examples
    --------
    >>> import upcurve as uc
    >>> world = uc.worlds.Bernoulli([0.3, 0.7])
    >>> result = uc.simulate(world, ["UCB"], horizon=100, trials=5, seed=1, caps=uc.Caps(0.8))
    >>> result.oracle
    'the best fixed allocation within the caps'
    >>> result.final_regret.shape
    (5, 1)
    """
    experiment = Experiment(
        world=checked(world, World, "world"),
        policies=labelled(policies),
        horizon=checked(horizon, Horizon, "horizon"),
        trials=checked(trials, Trials, "trials"),
        seed=settled_seed(seed),
        floors=checked(floors, Floors | None, "floors") or Floors(),
        caps=checked(caps, Caps | None, "caps") or Caps(),
        delay=checked(delay, Lateness, "delay"),
        lower_is_better=checked(lower_is_better, bool, "lower_is_better"),
        oracle=checked(oracle, Choice | None, "oracle"),
    )
    if executor is not None and workers is not None:
        raise InputError("give workers or an executor, not both")
    threads = checked(workers, Workers | None, "workers") or available_cores()
    with progress_bar(experiment, progress) as report:
        if executor is None:
            return Result(experiment, on_threads(experiment, threads, report))
        return Result(experiment, on_executor(experiment, executor, report))
