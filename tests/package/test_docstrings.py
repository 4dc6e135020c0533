"""Everything public has a docstring that names its parameters, and whose examples run."""

import doctest
import inspect
import re

import pytest

import upcurve

# They come from upcurve, so users read their fields but pass nothing.
RETURNED = {"Ask", "BiasCheck", "Case", "Decision", "Gain", "Evaluation", "Fit", "Plan", "Result"}
RETURNED |= {"Setting", "Stream", "Study"}
SECTION = re.compile(r"^(?:Other )?Parameters\n-+\n(.*?)(?=^\w[\w ]*\n-{3,}$|\Z)", re.M | re.S)


def exported(module):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from exported(value)
        else:
            yield f"{module.__name__}.{name}".removeprefix("upcurve."), value


def members(name, kind):
    for member in dir(kind):
        value = inspect.getattr_static(kind, member)
        value = getattr(value, "fget", None) or getattr(value, "__func__", value)
        is_ours = inspect.isfunction(value) and value.__module__.startswith("upcurve.")
        if is_ours and not member.startswith("_") and not is_a_hook(kind, member):
            yield f"{name}.{member}", value


def is_a_hook(kind, member):
    """Only upcurve calls these, and docs/own-policy.md describes their arguments."""
    hooks = ("start", "score", "use", "learn")
    return issubclass(kind, upcurve.policies.Policy) and member in hooks


def public():
    """Each class, function and method once, under its first name."""
    found = {}
    for name, value in exported(upcurve):
        found.setdefault(value, name)
        for path, member in members(name, value) if inspect.isclass(value) else ():
            found.setdefault(member, path)
    return {path: each for each, path in found.items()}


PUBLIC = public()


def docstring_of(name):
    """A method may inherit its docstring; a class may not, nor take a dataclass's signature."""
    value = PUBLIC[name]
    if inspect.isclass(value):
        own = inspect.cleandoc(value.__doc__ or "")
        return "" if own.startswith(f"{value.__name__}(") else own
    owner, _, member = name.rpartition(".")
    return inspect.getdoc(getattr(PUBLIC[owner], member) if owner in PUBLIC else value) or ""


def listed(docstring):
    lines = "".join(SECTION.findall(docstring)).splitlines()
    entries = [line.partition(":")[0] for line in lines if not line.startswith(" ")]
    return set(re.findall(r"\w+", " ".join(entries)))


def undocumented(value, docstring):
    if inspect.isclass(value) and (value.__name__ in RETURNED or issubclass(value, Exception)):
        return set()
    known = listed(docstring)
    if inspect.isclass(value):
        known = known.union(*(listed(inspect.getdoc(base) or "") for base in public_bases(value)))
    elif "." in value.__qualname__:
        # A method's may be named in its prose.
        known |= {"self", "cls", *re.findall(r"`\**(\w+)", docstring)}
    return set(inspect.signature(value).parameters) - known


def public_bases(kind):
    return [base for base in kind.__mro__[1:] if base in PUBLIC.values()]


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_documented(name):
    assert docstring_of(name), "no docstring"
    missing = undocumented(PUBLIC[name], docstring_of(name))
    assert not missing, f"not in the docstring: {', '.join(sorted(missing))}"


def test_a_parameter_that_is_only_mentioned_counts_as_missing():
    docstring = "Uses `c`.\n\nParameters\n---\na, b : int\n    d : so\n\nReturns\n---\ne : int"
    function = eval("lambda a, b, c, d, e: None")
    assert undocumented(function, docstring) == {"c", "d", "e"}


@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in docstring_of(name)])
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = dict(vars(inspect.getmodule(PUBLIC[name])))
    examples = doctest.DocTestParser().get_doctest(docstring_of(name), names, name, None, None)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(examples).failed
