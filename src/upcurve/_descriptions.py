"""Immutable, validated descriptions that round-trip through JSON and TOML by their `kind`."""

import dataclasses
import functools
import inspect
import itertools
import operator
import re
import reprlib
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import (
    Annotated,
    Any,
    ClassVar,
    Generic,
    NoReturn,
    Self,
    SupportsIndex,
    TypeVar,
    dataclass_transform,
)

import pydantic
from pydantic import Field
from pydantic_core import core_schema

from upcurve._errors import InputError
from upcurve._limits import MAX_MAGNITUDE, MAX_TABLE_ROWS

Number = Annotated[float, Field(allow_inf_nan=False, ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Positive = Annotated[float, Field(allow_inf_nan=False, gt=0, le=MAX_MAGNITUDE)]
NonNegative = Annotated[float, Field(allow_inf_nan=False, ge=0, le=MAX_MAGNITUDE)]
Share = Annotated[float, Field(allow_inf_nan=False, ge=0, le=1)]
Count = Annotated[int, Field(ge=0, le=int(MAX_MAGNITUDE))]
PositiveCount = Annotated[int, Field(ge=1, le=int(MAX_MAGNITUDE))]

_Stored = TypeVar("_Stored")

if typing.TYPE_CHECKING:

    class Described(Generic[_Stored]):
        """A field that takes a description, its kind's name or its table, and holds the first."""

        def __get__(self, instance: object, owner: object) -> _Stored: ...
        def __set__(self, instance: object, value: _Stored | str | Mapping[str, Any]) -> None: ...

else:
    Described = Annotated[_Stored, "described"]


@dataclasses.dataclass(frozen=True)
class CheckedAs:
    """In `Annotated[Wide, CheckedAs(Narrow)]`, type checkers see `Wide` and `checked` `Narrow`."""

    annotation: Any


_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 60


def brief(value: object) -> str:
    """A value as a message shows it: quoted, and cut when long."""
    return _SHORT.repr(value)


def listing(values: Iterable[object], most: int = 30) -> str:
    shown = [brief(value) for value in values]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if shown[most:] else "")


def counted(count: SupportsIndex, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (int(count) != 1)}"


def spelling(name: str) -> str:
    """What two spellings of one name share: `KL-UCB` is `klucb`."""
    return re.sub(r"[-_\s]", "", name).casefold()


def checked(value: object, annotation: Any, what: str, field: str | None = None) -> Any:
    """Return `value` as `annotation` describes it, or raise an error about `what`.

    A `Sequence` comes back as a tuple, and a `Mapping` frozen.
    """
    try:
        return _frozen(_adapter(annotation).validate_python(_unwrapped(value)))
    except pydantic.ValidationError as invalid:
        raise InputError(_explain(invalid, what), field=field) from None


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class Description:
    """Every subclass is a frozen dataclass whose fields are checked against their annotations.

    A class that sets `_kinds = {}` starts a family: its public subclasses register under their
    names, and `from_dict` picks among them. Loading a description never imports code.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _kinds: ClassVar[dict[str, type[Any]] | None] = None

    def __init_subclass__(cls, *, abstract: bool = False) -> None:
        dataclasses.dataclass(frozen=True, repr=False)(cls)
        setattr(cls, "__init__", _with_clear_errors(cls, cls.__init__))  # noqa: B010
        if cls._kinds is not None and "_kinds" not in vars(cls) and not abstract:
            taken = cls._kinds.get(spelling(cls.__name__))
            if taken is not None and is_ours(taken):
                raise InputError(f"{cls.__name__!r} is a built-in kind; give the class a new name")
            cls._kinds[spelling(cls.__name__)] = cls

    def __post_init__(self) -> None:
        for name, annotation in _annotations(typing.cast(Any, type(self))).items():
            value = checked(getattr(self, name), annotation, f"{self._title()}: {name}", name)
            object.__setattr__(self, name, value)
        self._check()

    def _check(self) -> None:
        """Refuse combinations of fields that are each valid alone."""

    @classmethod
    def _title(cls) -> str:
        """What messages call it."""
        return cls.__name__

    _field: ClassVar[str | None] = None
    """The argument of a bandit that takes this kind of description."""

    def _refuse(self, reason: str) -> NoReturn:
        raise InputError(f"{self._title()}: {reason}", field=self._field)

    def __repr__(self) -> str:
        shown = []
        for field in sorted(dataclasses.fields(self), key=lambda field: field.kw_only is True):
            value = getattr(self, field.name)
            default = field.default_factory() if callable(field.default_factory) else field.default
            if value != default:
                shown.append(f"{field.name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON or TOML, which `from_dict` reads back."""
        data: dict[str, Any] = {} if self._kinds is None else {"kind": type(self).__name__}
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None:
                data[field.name] = plain(value)
            elif field.default is not None:
                # TOML has no null.
                data.setdefault("unset", []).append(field.name)
        return data

    @classmethod
    def from_dict(cls, data: Mapping[str, Any] | str) -> Self:
        """Build a description from `data`: what `to_dict` gives, or the name of a kind alone."""
        if isinstance(data, str) and cls._kinds is not None:
            data = {"kind": data}
        if not isinstance(data, Mapping) or not all(isinstance(key, str) for key in data):
            raise InputError(
                f"{brief(data)} is not a {cls.__name__}, nor a table that describes one"
            )
        fields = dict(data)
        unset = checked(fields.pop("unset", ()), tuple[str, ...], f"{cls.__name__}: unset")
        chosen = cls if cls._kinds is None else cls._kind_named(fields.pop("kind", cls.__name__))
        return chosen(**{**dict.fromkeys(unset), **fields})

    @classmethod
    def _kind_named(cls, name: object) -> type[Self]:
        kinds = {key: kind for key, kind in (cls._kinds or {}).items() if issubclass(kind, cls)}
        if isinstance(name, str) and spelling(name) in kinds:
            return kinds[spelling(name)]
        known = ", ".join(sorted(kind.__name__ for kind in kinds.values()))
        family = cls.__name__.lower()
        if name == cls.__name__:
            raise InputError(f"a {family} needs a 'kind', one of {known}")
        raise InputError(f"unknown {family} {brief(name)}; choose one of {known}")

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(
            lambda value: value if isinstance(value, cls) else cls.from_dict(value)
        )


def is_ours(thing: Any) -> bool:
    """Whether a class or a function is part of this package rather than a user's."""
    return bool(thing.__module__.partition(".")[0] == "upcurve")


def plain(value: Any) -> Any:
    """A field's value as JSON and TOML can hold it."""
    if isinstance(value, Description):
        return value.to_dict()
    if isinstance(value, Mapping):
        if all(isinstance(key, str) for key in value):
            return {key: plain(item) for key, item in value.items()}
        # Keys of JSON and TOML are text, so the arm 7 would come back as "7".
        return [[key, plain(item)] for key, item in value.items()]
    return [plain(item) for item in value] if isinstance(value, tuple | list) else value


def from_pairs(value: object) -> object:
    pairs = isinstance(value, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str | int)
        for pair in value
    )
    return dict(typing.cast(Any, value)) if pairs else value


# Marks a mapping whose keys may be numbers; it reads the pairs that `plain` writes for those.
Pairs = pydantic.BeforeValidator(from_pairs)


class _FrozenDict(dict[Any, Any]):
    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a description cannot be changed; make a new one")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return _FrozenDict({key: _frozen(item) for key, item in value.items()})
    return value


def _unwrapped(value: Any) -> Any:
    """Arrays, frames and NumPy's numbers as the lists and numbers that they hold."""
    if hasattr(value, "to_numpy"):
        value = value.to_numpy()
    return value.tolist() if hasattr(value, "tolist") else value


@functools.cache
def _adapter(annotation: Any) -> pydantic.TypeAdapter[Any]:
    annotation = _as_stored(annotation)
    try:
        return pydantic.TypeAdapter(annotation)
    except pydantic.PydanticSchemaGenerationError:
        return pydantic.TypeAdapter(annotation, config={"arbitrary_types_allowed": True})


def _as_stored(annotation: Any, marks: tuple[Any, ...] = ()) -> Any:
    """`annotation` with a tuple for each `Sequence`; `marks` are `Annotated`'s metadata."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        inner = next((mark.annotation for mark in parts if isinstance(mark, CheckedAs)), parts[0])
        return _as_stored(inner, (*parts[1:], *marks))
    if origin is Sequence or (origin is tuple and parts[-1:] == (...,)):
        annotation = types.GenericAlias(tuple, (_as_stored(parts[0]), ...))
        # Without this, a long list of wrong items costs an error for each.
        marks = (Field(fail_fast=True), *marks, _NOT_ENDLESS)
    elif origin in (typing.Union, types.UnionType):
        annotation = functools.reduce(operator.or_, map(_as_stored, parts))
    elif origin is Mapping:
        annotation = types.GenericAlias(Mapping, tuple(map(_as_stored, parts)))
        marks = (Field(fail_fast=True), *marks)
    return Annotated[annotation, *marks] if marks else annotation


def _not_endless(value: object) -> object:
    """Refuses a range or an iterator that would fill the memory; a list is there already."""
    if isinstance(value, Iterator):
        value = list(itertools.islice(value, MAX_TABLE_ROWS + 1))
    elif not isinstance(value, range):
        return value
    if value[MAX_TABLE_ROWS:]:
        raise ValueError(f"there are more than {MAX_TABLE_ROWS:,} items, which is too many")
    return value


_NOT_ENDLESS = pydantic.BeforeValidator(_not_endless)


@functools.cache
def _annotations(cls: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def _explain(invalid: pydantic.ValidationError, what: str) -> str:
    # A union reports once for each member; the member that got furthest says the most.
    problem = max(
        invalid.errors(include_url=False),
        key=lambda problem: (not problem["type"].endswith("_type"), len(problem["loc"])),
    )
    members = re.compile(r".*[\[\]].*|(constrained-)?(int|float|str|bool)")
    where = what + "".join(
        f"[{brief(part)}]" for part in problem["loc"] if not members.fullmatch(str(part))
    )
    if problem["type"] == "value_error":
        return f"{where}: {problem['ctx']['error']}"
    reason = re.sub(r"^\w+ should", "must", problem["msg"]).replace("valid tuple", "list")
    reason = re.sub(r", (unable to parse|got a) .*| after validation.*", "", reason)
    return f"{where} {reason}, not {brief(problem['input'])}"


def _with_clear_errors(cls: type[Description], init: Callable[..., None]) -> Callable[..., None]:
    signature = inspect.signature(init)
    known = list(signature.parameters)[1:]

    @functools.wraps(init)
    def __init__(self: Any, /, *args: Any, **fields: Any) -> None:  # noqa: N807
        for name in fields:
            if name not in known:
                keys = f"its keys are {', '.join(known)}" if known else "it takes none"
                raise InputError(f"{cls._title()}: unknown key {brief(name)}; {keys}")
        try:
            init(self, *args, **fields)
        except TypeError:
            # Binding is slow, so it only explains a call that has failed.
            try:
                signature.bind(self, *args, **fields)
            except TypeError as mismatch:
                raise InputError(f"{cls._title()}: {mismatch}") from None
            raise

    return __init__
