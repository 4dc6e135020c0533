"""Every form, in Chromium against two workers: sent twice, and sent from a page that is stale."""

import re
from typing import NamedTuple

import pytest

import upcurve as uc
from tests.app.browsing import audit, press
from tests.app.test_months import log
from tests.live.driving import sql
from tests.server.clients import serving
from upcurve._server.worker import _ROUTERS

pytestmark = pytest.mark.slow

WARD = "/bandits/ward"
# These change nothing that a second sending could harm, and have tests of their own.
APART = {"/sign-in", "/sign-out", "/backup", "/analyses/{key}/cancel"}


class Form(NamedTuple):
    """`steps` fill it in. The `rival` is someone else's, sent after this page was opened."""

    page: str
    button: str
    steps: dict = {}  # noqa: RUF012
    rival: "Form | None" = None


def shares(**steps):
    return Form(f"{WARD}/settings", "Save floors and caps", steps)


def a_file(text):
    return {"File": {"name": "cases.csv", "mimeType": "text/csv", "buffer": text}}


OUTCOME = Form(f"{WARD}/case?id=c1", "Save", {"Outcome": "0"})
LIST = {**a_file(b"id,age\nL1,30\nL2,40"), "See what it would do": None}
UPLOAD = {**a_file(b"id,outcome\nc5,1\nc6,1"), "Upload": None}
LATE, POLICY = "Save these", "Save horizon and policy"
BANDIT_FORMS = [
    Form("/new", "Make the bandit", {"Name": "new", "Arms": "a\nb"},
         Form("/new", "Make the bandit", {"Name": "new", "Arms": "x\ny"})),
    Form(f"{WARD}/assign", "Assign the next case"),
    Form(f"{WARD}/assign-list", "Assign 2 cases", LIST,
         Form(f"{WARD}/assign", "Assign the next case", {"Your reference": "L1"})),
    Form(f"{WARD}/pending", "Save outcomes", {"Outcome of c0": "1"},
         Form(f"{WARD}/pending", "Save outcomes", {"Outcome of c0": "0"})),
    Form(f"{WARD}/pending", "Save 2 outcomes", UPLOAD, OUTCOME._replace(page=f"{WARD}/case?id=c5")),
    OUTCOME._replace(steps={"Outcome": "1"}, rival=OUTCOME),
    Form(f"{WARD}/case?id=c2", "Move the case", {}, Form(f"{WARD}/case?id=c2", "Move the case")),
    Form(f"{WARD}/case?id=c3", "Correct it", {"age": "9"},
         Form(f"{WARD}/case?id=c3", "Correct it", {"age": "8"})),
    Form(f"{WARD}/case?id=c4", "It never happened: cancel it", {},
         Form(f"{WARD}/case?id=c4", "Move the case")),
    Form(f"{WARD}/close?days=0&outcome=0", "Close \\d+ cases", {},
         OUTCOME._replace(page=f"{WARD}/case?id=c7", steps={"Outcome": "1"})),
    Form("the last action", "Undo it .*", {},
         OUTCOME._replace(page=f"{WARD}/case?id=c8", steps={"Outcome": "1"})),
    shares(**{"Every arm's floor": "5"})._replace(rival=shares(**{"Every arm's cap": "90"})),
    Form(f"{WARD}/settings", LATE, {"Holdout": "10"},
         Form(f"{WARD}/settings", LATE, {"Holdout": "5"})),
    Form(f"{WARD}/settings", POLICY, {"Horizon": "90"},
         Form(f"{WARD}/settings", POLICY, {"Horizon": "80"})),
    Form(f"{WARD}/settings", "Add the arm", {"New arm": "d"},
         Form(f"{WARD}/settings", "Add the arm", {"New arm": "d", "Cases it has had": "7"})),
    Form(f"{WARD}/settings", "Retire c", {}, shares(**{"Every arm's floor": "2"})),
    Form(f"{WARD}/settings", "Make a copy", {"The copy's name": "twin"},
         Form("/new", "Make the bandit", {"Name": "twin", "Arms": "x\ny"})),
    Form(f"{WARD}/erase?what=id&name=c9", "Erase 1 case", {"I understand": True}),
    Form("/bandits/twin/delete", "Delete it", {"Type its name": "twin"}),
]  # fmt: skip
PLAN, NAME = "Plan again", "This analysis's name"
ANALYSIS_FORMS = [
    Form("/analyses", "Read the file", a_file(log(60))),
    Form("columns", "Make the report", {},
         Form("columns", "Make the report", {"The kind of outcome": "bernoulli"})),
    Form("plan", PLAN, {"Next cases": "50"}, Form("plan", PLAN, {"Floor": "5"})),
    Form("reset", "Clear them, and plan again", {}, Form("plan", PLAN, {"Floor": "6"})),
    Form("live", "Make the bandit", {"name": "live"}),
    Form("months", "Rename it", {NAME: "mine"}, Form("months", "Rename it", {NAME: "theirs"})),
    Form("months", "Make the new report", a_file(log(80)),
         Form("months", "Make the new report", a_file(log(70)))),
    Form("catch-up", "Give them to the bandit"),
    Form("delete", "Delete for good"),
]  # fmt: skip


class Desk:
    def __init__(self, url, store):
        self.url, self.store, self.analysis, self.done, self.posted = url, store, "", "", set()

    def fill(self, page, form):
        known = {"the last action": self.done}.get(form.page, f"{self.analysis}/{form.page}")
        page.goto(self.url + form.page if form.page[0] == "/" else known)
        page.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
        for label, value in form.steps.items():
            field = page.get_by_label(
                label, exact=label in ("File", "Outcome", "Name", "age")
            ).first
            if value is None:
                press(page, label)
            elif label == "File":
                field.set_input_files(value)
            elif value is True:
                field.check()
            elif field.evaluate("it => it.tagName") == "SELECT":
                field.select_option(value)
            else:
                field.fill(value)
        return page.get_by_role("button", name=re.compile(f"^{form.button}$"))

    def send(self, page, button):
        with page.expect_navigation(), page.expect_request(lambda it: it.method == "POST") as sent:
            button.click()
        self.posted.add(sent.value.url.removeprefix(self.url).partition("?")[0])
        self.settle(page)

    def settle(self, page):
        page.wait_for_url(lambda url: not url.endswith("/progress"))
        self.analysis = next(iter(re.findall(r".*/analyses/\w+", page.url)), self.analysis)
        if "done=" in page.url:
            self.done = re.sub(r"(/bandits/\w+).*(done=.*)", r"\1/done?\2", page.url)

    def state(self):
        return [
            sql(self.store, query)
            for query in (
                "SELECT bandit, count(*) FROM upcurve_events GROUP BY bandit ORDER BY bandit",
                "SELECT name FROM upcurve_bandits ORDER BY name",
                "SELECT detail FROM upcurve_analyses",
            )
        ]


@pytest.fixture
def desk(store):
    with uc.Bandit(["a", "b", "c"], features={"age": "number"}, store=store, name="ward") as ward:
        for number in range(12):
            ward.decide(id=f"c{number}", context={"age": 20 + number})
    with serving(store, "--workers", 2) as service:
        yield Desk(service.url, store)


def test_every_form_sent_twice_acts_once(page, desk):
    remember = """button => {
        const data = new FormData(button.form, button), action = button.form.getAttribute("action");
        const body = button.form.enctype.startsWith("multi") ? data : new URLSearchParams(data);
        const send = () => fetch(action || location.href, { method: "POST", body });
        window.sendAgain = async () => (await send()).status;
    }"""
    other = page.context.new_page()
    for form in BANDIT_FORMS + ANALYSIS_FORMS:
        before, button = desk.state(), desk.fill(page, form)
        if "://" not in str(desk.store):  # The pages are the same on either database.
            audit(page)
        # One tab sends the form by script and stays, so that it can click it afterwards too.
        button.evaluate(remember)
        assert page.evaluate("Promise.all([sendAgain(), sendAgain()])") == [200, 200], form
        for analysis in sql(desk.store, "SELECT analysis FROM upcurve_analyses"):
            other.goto(f"{desk.url}/analyses/{analysis[0]}/progress")
            desk.settle(other)
        once = desk.state()
        desk.send(page, button)
        assert before != once == desk.state(), form
        assert page.get_by_role("alert").count() == 0, (form, page.inner_text("main"))
    with uc.Bandit.open(desk.store, "ward") as ward:
        assert len(ward.history()) == 12 + 1 + 2 - 1
    routes = {
        route.path
        for router in _ROUTERS
        for route in router.routes
        if "POST" in route.methods and not route.include_in_schema
    }
    sent = {re.sub(r"^/bandits/\w+", "/bandits/{name}", it) for it in desk.posted}
    assert {re.sub(r"^/analyses/\w+", "/analyses/{key}", it) for it in sent} == routes - APART


def test_no_form_from_a_stale_page_undoes_a_change(page, desk):
    other, refused = page.context.new_page(), 0
    for form in BANDIT_FORMS + ANALYSIS_FORMS:
        button = desk.fill(page, form)
        if form.rival:
            desk.send(other, desk.fill(other, form.rival))
        theirs = desk.state()
        desk.send(page, button)
        if page.get_by_role("alert").count():
            assert (bool(form.rival), desk.state()) == (True, theirs), form
            refused += 1
    # The others leave the rival's change as it is: closing, undoing, adding and retiring.
    assert refused == sum(bool(it.rival) for it in BANDIT_FORMS + ANALYSIS_FORMS) - 4
    with uc.Bandit.open(desk.store, "ward") as ward:
        assert ward.history().set_index("id")["outcome"][["c7", "c8"]].tolist() == [1, 1]
        assert (ward.floors.each, ward.caps.each, ward.holdout, ward.horizon) == (
            0.02,
            0.9,
            0.05,
            80,
        )
