"""Filling in a template, and saving the page."""

import functools
import os
import secrets
import shutil
from pathlib import Path

import jinja2

from upcurve import __version__
from upcurve._errors import InputError


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("upcurve._reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["version"] = __version__
    return templates


def render(template: str, /, **values: object) -> str:
    """Fill in a file of `templates/`. Every value is escaped, except charts, which are `Markup`."""
    return _templates().get_template(template).render(values)


def write_page(path: str | os.PathLike[str], html: str) -> None:
    write_report(path, html.encode("utf-8", errors="replace"))


def write_report(path: str | os.PathLike[str], content: bytes) -> None:
    """Save a file whole or not at all: a failed write leaves an older one as it was."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"the report's path is {path!r}; give a file name such as 'report.html'")
    try:
        target = Path(path).expanduser()
        if target.exists() and not target.is_file():
            target.write_bytes(content)  # A pipe or a device is written to, never replaced.
        else:
            _replace(target.resolve(), content)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"cannot write the report to {os.fspath(path)!r}: {reason}; "
            "give a file name in a folder that exists and can be written to"
        ) from error


def _replace(target: Path, content: bytes) -> None:
    draft = target.with_name(f".upcurve-{secrets.token_hex(8)}")
    try:
        draft.write_bytes(content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
