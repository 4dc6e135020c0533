"""Requests generated from the OpenAPI schema, valid and not: none may get a 5xx."""

import subprocess
import sys

import pytest

from tests.server.clients import TEAMS, answer, make, serving
from tests.server.stores import POSTGRES

# Most generated names would be unknown, and their requests would get no further than a 404.
CONFIG = """
[parameters]
"path.name" = "teams"
"path.id" = "x"

[[operations]]
include-method = "DELETE"
parameters = { "path.name" = "spare" }
"""
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance,unsupported_method,allow_header_conformance"
)


# PostgreSQL refuses all that SQLite does, and more.
@pytest.mark.slow
@pytest.mark.parametrize("store", ["postgres" if POSTGRES else "sqlite"], indirect=True)
def test_schemathesis_finds_no_fault(store, tmp_path):
    pytest.importorskip("schemathesis", reason="only the `dev` extra has it")
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    with serving(store) as (_, url, client):
        make(client)
        client.post(f"{TEAMS}/copy", json={"name": "spare"})
        client.post(f"{TEAMS}/decisions", json={"id": "x"})
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json"]
        options = f"--seed 1 --max-examples 8 --phases fuzzing --checks {CHECKS}"
        patience = "--suppress-health-check all --request-timeout 300"
        run = subprocess.run(
            [*command, *options.split(), *patience.split()],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert run.returncode == 0, run.stdout + run.stderr
        assert len(answer(client.get(f"{TEAMS}/decisions"))["decisions"]) > 1
