"""The manual's examples run: `python` blocks, and the `upcurve` lines of `sh` blocks.

A page's blocks run in order, in one namespace and one folder. A block that is marked with a
`title="NAME"` is saved as that file.
"""

import re
import shlex
import shutil
import sys
import types
from pathlib import Path

import pytest

from tests.package.manual import BLOCK, PAGES, ROOT

LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)")
# One simulates at length, and the other compiles a policy that is never cached.
SLOW_PAGES = "researcher.md", "own-policy.md"


def commands_in(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("upcurve ")]


def has_examples(page):
    blocks = BLOCK.findall(page.read_text())
    return any(kind == "python" or (kind == "sh" and commands_in(text)) for kind, _, text in blocks)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name in SLOW_PAGES))
        for page in filter(has_examples, PAGES)
    ],
)
@pytest.mark.usefixtures("rough_fits")
def test_examples_run(page, tmp_path, monkeypatch, command):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for kind, title, text in BLOCK.findall(page.read_text()):
        if title:
            Path(title).write_text(text)
        elif kind == "python":
            exec(compile(text, str(page), "exec"), vars(module))
        elif kind == "sh":
            for arguments in commands_in(text):
                code, _, err = command(*arguments)
                assert code == 0, f"upcurve {shlex.join(arguments)}: {err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in LINK.findall(BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = {path for path, _ in LINK.findall(PAGES[0].read_text())}
    assert {page.relative_to(ROOT).as_posix() for page in PAGES[1:]} <= listed
