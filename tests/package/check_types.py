"""Check the manual's `python` blocks with `mypy --strict`, each page as one user's program.

Usage: python -m tests.package.check_types [PAGE...]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.package.manual import BLOCK, PAGES, ROOT


def program_of(text):
    """The blocks, each at its own line numbers."""
    program = ""
    for block in BLOCK.finditer(text):
        if block[1] == "python":
            program += "\n" * (text.count("\n", 0, block.start(3)) - program.count("\n")) + block[3]
    return program


def check(pages):
    with tempfile.TemporaryDirectory() as folder:
        names = {f"page_{number}.py": page for number, page in enumerate(pages)}
        for name, page in names.items():
            Path(folder, name).write_text(program_of(page.read_text()))
        # No configuration, since users have none of ours.
        options = ["--strict", "--config-file=", f"--cache-dir={ROOT / '.mypy_cache' / 'manual'}"]
        command = [sys.executable, "-m", "mypy", *options, *names]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True)
    for line in done.stdout.splitlines():
        name, colon, rest = line.partition(":")
        print(f"{names.get(name, name)}{colon}{rest}")
    return done.returncode


if __name__ == "__main__":
    sys.exit(check([Path(name) for name in sys.argv[1:]] or PAGES))
