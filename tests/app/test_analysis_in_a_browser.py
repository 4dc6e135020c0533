"""From a file to a live bandit in Chromium."""

import io
import shlex
import subprocess
import sys

import openpyxl
import pandas as pd
import pytest

import upcurve as uc
from tests.app.browsing import audit, follow, press, sign_in
from tests.case_logs import EXAMPLE, example_fit
from tests.server.clients import serving, start

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"
TOKENS = {"UPCURVE_TOKEN": "correct-horse", "UPCURVE_READ_TOKEN": "look-only"}


def send(page, button, leads_to):
    press(page, button)
    page.wait_for_url(lambda url: not url.endswith("/progress"))
    assert page.url.endswith(leads_to), page.inner_text("main")


def upload(page, name, content):
    follow(page, "Analyses")
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.get_by_label("File", exact=True).set_input_files(file)
    send(page, "Read the file", "/columns")


def chosen(page, label):
    return page.get_by_label(label).locator("option:checked").inner_text()


def split(page):
    rows = page.locator("#plan tbody tr").all()
    return {
        row.locator("bdi").inner_text(): int(row.locator("strong").inner_text()) for row in rows
    }


def download(page, link):
    with page.expect_download() as started:
        page.get_by_role("link", name=link, exact=True).click()
    return started.value.path().read_bytes()


def fit_the_sample(page):
    follow(page, "Analyse a log")
    audit(page)
    send(page, "Try a synthetic sample", "/columns")
    labels = "Who had the case", "How it went", "When it was", "Cases before the log began"
    assert [chosen(page, label) for label in labels] == ["team", "success", "date", "prior_cases"]
    assert "Read 1,000 rows" in page.inner_text("#notes")
    page.get_by_text("Kinds of case, customers").click()
    audit(page)
    press(page, "Make the report")
    page.wait_for_selector("progress[value]")
    page.wait_for_url("**/report")
    assert split(page) == example_fit().plan().arms["next_cases"].to_dict()
    audit(page)


def change_the_plan(page):
    follow(page, "Change the plan")
    for label, text in {
        "Next cases": "50",
        "Horizon": "20",
        "Floor": "4",
        "Target": "80",
        "Most: Team D": "10",
        "Your split: Team A": "50",
        "Name: new hire 1": MARKUP,
        "Earlier cases: new hire 1": "40",
        "Least: new hire 1": "5",
    }.items():
        page.get_by_label(label).fill(text)
    page.get_by_label("Available: Team C").uncheck()
    send(page, "Plan again", "/plan")
    assert "The horizon of 20 includes the next 50" in page.get_by_role("alert").inner_text()
    audit(page)
    page.get_by_label("Horizon").fill("800")
    send(page, "Plan again", "/report")
    cases = split(page)
    assert (sum(cases.values()), cases.pop("Team C")) == (50, 0)
    assert (min(cases.values()) >= 2, cases["Team D"] <= 10, cases[MARKUP] >= 5) == (True,) * 3
    assert "Compared with your own split" in page.inner_text("main")
    assert "The target is 80%" in page.inner_text("main")


def repeat_with_the_command(page, folder):
    cases = split(page)
    follow(page, "Downloads")
    audit(page)
    sheet = openpyxl.load_workbook(io.BytesIO(download(page, "The workbook")))["Plan"]
    assert {row[0]: row[1] for row in list(sheet.values)[1:]} == cases
    (folder / EXAMPLE.name).write_bytes(EXAMPLE.read_bytes())
    (folder / "roster.csv").write_bytes(download(page, "the roster"))
    command = shlex.split(page.inner_text("pre").replace("\\\n", ""))
    subprocess.run([sys.executable, "-m", *command], cwd=folder, check=True, capture_output=True)
    assert download(page, "The report") == (folder / "report.html").read_bytes()


def go_live(page, store):
    follow(page, "Go live")
    audit(page)
    page.get_by_label("name").fill("theatre")
    send(page, "Make the bandit", "/bandits/theatre")
    with uc.Bandit.open(store, "theatre") as bandit:
        assert set(bandit.arms) == {f"Team {letter}" for letter in "ABDEF"} | {MARKUP}
        assert len(bandit.history()) == 1000
        assert bandit.summary().loc[MARKUP, "experience"] == 40
        chances = bandit.probabilities(context={"risk": 4})
    assert chances["Team D"] <= 0.2 + 1e-9
    assert chances[MARKUP] >= 0.1 - 1e-9
    assert chances.drop("Team C", errors="ignore").min() >= 0.04 - 1e-9


def test_from_the_sample_to_a_live_bandit_over_a_restart(page, store, tmp_path):
    with serving(store, "--workers", 2, **TOKENS) as service:
        sign_in(page, service.url, "correct-horse")
        fit_the_sample(page)
        report = page.url.removeprefix(service.url)
        page.goto("about:blank")
    with serving(store, "--workers", 2, **TOKENS) as service:
        sign_in(page, service.url + report, "look-only")
        assert "Who should get the next 100 cases?" in page.inner_text("main")
        assert page.get_by_role("link", name="Change the plan").count() == 0
        press(page, "Sign out")
        sign_in(page, service.url + report, "correct-horse")
        change_the_plan(page)
        repeat_with_the_command(page, tmp_path)
        go_live(page, store)
        page.goto(service.url + report)
        follow(page, "Delete")
        audit(page)
        press(page, "Delete for good")
        assert page.get_by_role("link", name=EXAMPLE.name).count() == 0
        assert service.client.get("/healthz").status_code == 200


def test_a_bad_file_and_a_workbook_that_raises_questions(page, file):
    days = [f"{day:02}/{month:02}/2024" for month in range(1, 6) for day in range(1, 13)]
    results = ["redone", "kept", "kept", "kept", "kept"] * 12
    log = pd.DataFrame({"Datum": days, "Team": [MARKUP, "Zoë"] * 30, "Result": results})
    with pd.ExcelWriter(book := io.BytesIO(), engine="xlsxwriter") as writer:
        log.head(3).to_excel(writer, sheet_name="Draft", index=False)
        log.to_excel(writer, sheet_name="Cases", index=False)

    def asked():
        assert "--" not in page.inner_text("main")
        audit(page)
        return page.locator(".question").first

    with serving(file) as service:
        page.goto(service.url)
        upload(page, "scan.csv", b"%PDF-1.7")
        assert "scan.csv is a PDF document" in page.get_by_role("alert").inner_text()
        audit(page)
        upload(page, "cases.xlsx", book.getvalue())
        asked().get_by_label("Sheet").select_option(label="Cases")
        send(page, "Read the file", "/columns")
        asked().get_by_label("kept").first.check()
        # Good words settle the direction, whatever the other field says.
        page.get_by_label("Better outcomes").select_option("lower")
        send(page, "Make the report", "/columns")
        asked().get_by_label("Dates are written").select_option("day")
        send(page, "Make the report", "/report")
        assert split(page).keys() == {MARKUP, "Zoë"}
        assert "higher ‘Result = kept’" in page.inner_text("#finding")
        assert "day first" in page.inner_text("#reading")


def test_a_dropped_file_is_read_and_its_fit_can_be_cancelled(page, file):
    drop = """text => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], "calls.csv"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    rows = (f"{n % 40},{5 + n % 7},{n % 3 % 2}" for n in range(20_000))
    with serving(file) as service:
        page.goto(f"{service.url}/analyses")
        page.evaluate(drop, "\n".join(["agent,minutes,sale", *rows]))
        page.wait_for_url("**/columns")
        assert chosen(page, "Better outcomes") == "Higher, or yes"
        page.get_by_label("How it went").select_option(label="minutes")
        assert chosen(page, "Better outcomes") == "Lower, or no"
        press(page, "Make the report")
        audit(page)
        send(page, "Cancel", "/columns")
        assert "cancelled" in page.get_by_role("alert").inner_text()
        assert chosen(page, "How it went") == "minutes"


def test_the_command_opens_its_file(page, file):
    with start(EXAMPLE, "--store", file, "--port", 0, "--no-browser", command="app") as process:
        try:
            assert process.stderr.readline().startswith("Serving")
            page.goto(process.stderr.readline().split()[-1])
            page.wait_for_url("**/columns")
            assert chosen(page, "Who had the case") == "team"
        finally:
            process.terminate()


@pytest.mark.parametrize("name", ["missing.csv", "."])
def test_the_command_refuses_what_it_cannot_read(file, tmp_path, name):
    with start(tmp_path / name, "--store", file, "--port", 0, command="app") as process:
        assert "cannot read" in process.communicate(timeout=120)[1]
    assert (process.returncode, list(tmp_path.iterdir())) == (2, [])
