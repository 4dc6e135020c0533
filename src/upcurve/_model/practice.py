"""What practice at one type of case is worth at another (Tang et al., section 6.2).

An arm's experience at a type is its cases of that type, plus a `share` of its others. That is
divided by what the average case adds to it, so that it is on the scale of a plain count of cases.
"""

from typing import Any

import numpy as np


def at_type(total: Any, same: Any, typed: Any, mix: Any, share: Any, overlap: Any) -> Any:
    """At `total` experience, of an arm whose `typed` cases had `same` of this type.

    Its other cases are taken to come in the log's mix, of which this type is `mix`. `overlap` is
    the chance that two of the log's cases are of one type. All may be numbers or arrays.
    """
    own = same * np.minimum(total / np.maximum(typed, 1.0), 1.0)
    own = own + np.maximum(total - typed, 0.0) * mix
    return (own + share * (total - own)) / (overlap + share * (1 - overlap))
