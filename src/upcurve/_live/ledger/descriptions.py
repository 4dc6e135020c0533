"""Descriptions as a store holds them. What is written here must be read for ever.

Every setting is written out, None included, so a later change of a default changes no stored
bandit. The settings that were not at their defaults are noted too, so the call that created a
bandit still opens it after such a change.
"""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from upcurve._descriptions import Description, brief, plain
from upcurve._errors import InputError
from upcurve._live.spec import Spec, default_policy


class Kept(NamedTuple):
    spec: Spec
    given: dict[str, Any]
    default_policy: bool

    def was_given_as(self, spec: Spec, key: str) -> bool:
        """Whether the words that give `spec` this setting today gave the stored one then."""
        if key == "policy" and self.default_policy and spec.policy == default_policy():
            return True
        return bool(self.given.get(key) == as_given(spec).get(key))


def written(spec: Spec) -> str:
    return json.dumps(
        {
            "settings": in_full(spec),
            "given": as_given(spec),
            "default_policy": spec.policy == default_policy(),
        }
    )


def read(text: str) -> Kept:
    data = json.loads(text)
    return Kept(Spec.from_dict(data["settings"]), dict(data["given"]), data["default_policy"])


def in_full(description: Description) -> Any:
    """Plain data for JSON, checked to read back the same."""
    try:
        data = json.loads(json.dumps(_as_data(description, in_full=True)))
        if type(description).from_dict(data) == description:
            return data
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"{brief(description)} cannot be stored: the settings of a policy or a curve must be "
        "numbers, text, or tuples and dicts of these"
    )


def as_given(description: Description) -> Any:
    """Plain data for the settings that are not at their defaults."""
    return _as_data(description, in_full=False)


def settings_in_full(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: in_full(it) if isinstance(it, Description) else it for key, it in settings.items()}


def _as_data(value: Any, in_full: bool) -> Any:
    if isinstance(value, Description):
        data = {} if value._kinds is None else {"kind": type(value).__name__}
        for field in dataclasses.fields(value):
            default = field.default_factory() if callable(field.default_factory) else field.default
            if in_full or getattr(value, field.name) != default:
                data[field.name] = _as_data(getattr(value, field.name), in_full)
        return data
    if isinstance(value, Mapping):
        return plain({key: _as_data(item, in_full) for key, item in value.items()})
    return [_as_data(item, in_full) for item in value] if isinstance(value, tuple | list) else value
