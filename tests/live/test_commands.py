"""The commands on a stored bandit."""

import csv
import io
import json
import sys
from collections import Counter

import pytest

import upcurve as uc
from tests.live.driving import ARMS, play, play_at_once
from upcurve import curves
from upcurve.policies import UCB, LinUCB, Thompson


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    """Runs a command on cases.db that must succeed, and gives its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UPCURVE_STORE", "cases.db")

    def run(*arguments):
        code, out, err = command(*arguments)
        assert code == 0, err
        return out

    return run


def rows_in(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_bandit_is_run_from_the_shell(run, store, monkeypatch):
    monkeypatch.setenv("UPCURVE_STORE", store)
    settings = "--policy", "Thompson", "--family", "gaussian", "--floor", "10%", "--seed", 1
    for _ in range(2):
        run("init", "--arm", "A", "--arm", "B", *settings, "--lower-is-better")
    id, arm, probability = run("decide", "--eligible", "B").rstrip("\n").split("\t")
    assert (arm, float(probability)) == ("B", 1)
    assert json.loads(run("decide", "--id", id, "--json")) == {
        "id": id,
        "arm": "B",
        "probability": 1,
    }
    run("observe", id, "3", "--provisional")
    run("observe", id, "4")
    run("observe", id, "-2.5", "--replace")
    assert run("status").splitlines()[-1].split() == [
        *("B", "1", "1", "0", "0", "1", "-2.5", "100.0%", "10.0%")
    ]
    shown = json.loads(run("status", "--json"))
    assert [row["mean"] for row in shown["arms"]] == [None, -2.5]
    described = {"floors": uc.Floors(each=0.1), "lower_is_better": True, "seed": 1}
    uc.Bandit(["A", "B"], Thompson("gaussian"), store=store, **described).close()


def test_a_file_describes_a_bandit(run, tmp_path):
    text = """
        arms = [7, "Zoë", {name = "w", experience = 12, curve = {kind = "Sigmoid", midpoint = 6}}]
        policy = {kind = "UCB", scale = 2}
        floors = {best = [0.5, 0.3]}
        case_types = [1, 2]
        horizon = 10
    """
    (tmp_path / "bandit.toml").write_text(text, encoding="utf-8-sig")
    run("init", "bandit.toml", "--horizon", 500)
    arms = [7, "Zoë", uc.Arm("w", curves.Sigmoid(midpoint=6), experience=12)]
    settings = {"floors": uc.Floors(best=(0.5, 0.3)), "case_types": [1, 2], "horizon": 500}
    uc.Bandit(arms, UCB(scale=2), store="cases.db", **settings).close()
    assert json.loads(run("decide", "--eligible", 7, "--case-type", 2, "--json"))["arm"] == 7
    assert "the best arm first: 50.0%, 30.0%" in run("status")


def test_a_context_is_json(run):
    with uc.Bandit([1, 2], LinUCB(standardise=False, width=0), store="cases.db") as bandit:
        bandit.record(1, 1, context=[1])
    assert run("decide", "--context", '{"2": [5], "1": [3]}').split("\t")[1] == "2"
    assert run("decide", "--context", "[[5], [3]]").split("\t")[1] == "1"


def test_a_time_is_iso_8601_or_unix_seconds(run):
    run("init", "--arm", "A", "--policy", "UCB")
    for at in "1700000000", "2023-11-14T23:13:20+01:00":
        run("decide", "--at", at)
    assert [row["at"] for row in rows_in(run("export"))] == ["2023-11-14T22:13:20.000000+00:00"] * 2


def test_status_names_the_bandit_that_it_took(run):
    for name in "default", "other":
        run("init", "--arm", "A", "--policy", "UCB", "--name", name)
    assert "the bandit 'default' in cases.db" in run("status")


def test_status_shows_segments_together_or_one(run):
    with uc.Bandit(["\x1b[2J"], UCB(), store="cases.db") as bandit:
        play(bandit, 2, segment=7)
        bandit.decide(segment="north")
    assert run("status").splitlines()[-2].split()[:4] == ["\\x1b[2J", "3", "2", "1"]
    assert json.loads(run("status", "--segment", 7, "--json"))["arms"][0]["decisions"] == 2


def test_export_spells_out_control_codes_only_for_a_terminal(run, monkeypatch):
    run("init", "--arm", "A", "--policy", "UCB")
    run("decide", "--id", "a\x1b[2Jb")
    assert rows_in(run("export"))[0]["id"] == "a\x1b[2Jb"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert rows_in(run("export"))[0]["id"] == "a\\x1b[2Jb"


@pytest.mark.filterwarnings("ignore:The effective sample size")
@pytest.mark.usefixtures("rough_fits")
def test_plan_and_evaluate_read_what_export_writes(run):
    with uc.Bandit(ARMS, UCB(), floors=uc.Floors(each=0.2), store="cases.db", seed=1) as bandit:
        decisions = play_at_once(bandit, 300)
        bandit.cancel(bandit.decide().id)
        history = bandit.history().iloc[:300]
    run("export", "--output", "log.csv")

    plan = json.loads(run("plan", "log.csv", "--arm", "arm", "--outcome", "outcome", "--json"))
    cases = {row["arm"]: row["cases"] for row in plan["arms"]}
    assert cases == Counter(decision.arm for decision in decisions)
    assert max(plan["arms"], key=lambda row: row["p_best"])["arm"] == "C"

    result = json.loads(run("evaluate", "log.csv", "--always", "B", "--json"))
    by_hand = ((history.arm == "B") * history.outcome / history.probability).mean()
    assert result["estimates"]["ips"]["estimate"] == pytest.approx(by_hand)
    assert result["cases"] == 300


def test_evaluate_refuses_the_export_of_an_index_policy_without_floors(run, command):
    with uc.Bandit(ARMS, UCB(), store="cases.db") as bandit:
        play_at_once(bandit, 20)
    run("export", "--output", "log.csv")
    code, _, err = command("evaluate", "log.csv")
    assert (code, "Floors(each=" in err) == (2, True)


def test_import_reads_what_export_writes(run, monkeypatch):
    arms = [7, "007", "=1+1", 'a "b",\nc', "Zoë", "Buy", "BUY"]
    ids = ["007", "7", "1e3", "-1", "NA", "a b", "@x"]
    for name in "source", "copy":
        uc.Bandit(arms, UCB(), store="cases.db", name=name, case_types=["x", 2]).close()
    with uc.Bandit.open("cases.db", "source") as bandit:
        for arm, id in zip(arms, ids, strict=True):
            bandit.decide(id=id, eligible=[arm], case_type=2, segment=None if id == "7" else id)
        bandit.observe("007", 0.1 + 0.2)
        bandit.observe("7", -1.5, provisional=True)
        bandit.cancel("NA")
    written = run("export", "--name", "source", "--cancelled")
    assert "'=1+1" in written
    for _ in range(2):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(written.encode())))
        run("import", "-", "--name", "copy")
    unchosen = {"probability": "", "least_probability": "", "recorded": "True"}
    copied = rows_in(run("export", "--name", "copy", "--cancelled"))
    assert copied == [row | unchosen for row in rows_in(written)]
    assert len(rows_in(run("export", "--name", "copy"))) == 6
    assert len(rows_in(run("export", "--name", "copy", "--segment", "007"))) == 1


def test_bad_input_exits_with_its_cause_and_changes_nothing(run, command, tmp_path):
    run("init", "--arm", "A", "--policy", "Thompson")
    run("decide", "--id", "x")
    files = {"bad.csv": "arm,outcome\nA,1\nZ,0\n", "bad.toml": "arms = [", "key.toml": "arm = 1"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments, cause in [
        ("init --store new.db", "--arm"),
        ("init --store new.db bad.toml", "not valid TOML"),
        ("init --store new.db key.toml", "unknown key 'arm'"),
        ("init --store new.db --arm A --arm B --floor 0.6", "add up to"),
        ("init --store new.db --arm A --policy UCB --family poisson", "unknown key 'family'"),
        ("init --arm B --policy Thompson", "its arms are 'A', not 'B'"),
        ("decide --store typo.db", "no store at typo.db"),
        ("decide --name other", "it holds 'default'"),
        ("decide --eligible Z", "unknown arm 'Z'"),
        ("decide --context {", "not valid JSON"),
        ("observe nobody 1", "no decision has the id 'nobody'"),
        ("observe x nan", "must be a number"),
        ("observe x 2", "from 0 to 1"),
        ("import bad.csv", "row 3"),
        ("import missing.csv", "Cannot read"),
        ("status --segment nowhere", "has no cases"),
        ("export --segment nowhere", "has no cases"),
        ("export --segment nowhere --output bad.csv", "has no cases"),
        ("export --output cases.db", "overwrite a database"),
        ("export --output log.xlsx", "writes CSV"),
        ("export --output missing/log.csv", "Cannot write"),
    ]:
        code, out, err = command(*arguments.split())
        assert (code, out) == (2, ""), arguments
        assert cause in err
    assert command("status", "--store", "bad.csv")[0] == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_no_command_shows_the_password(command, postgres, postgres_server):
    password = postgres_server.split(":")[2].partition("@")[0]
    for arguments in "status", "init --arm A --policy UCB", "init --arm B --policy UCB":
        _, out, err = command(*arguments.split(), "--store", postgres)
        assert out or err
        assert password not in out + err


def test_update_keeps_what_it_does_not_name(run):
    def described():
        return json.loads(run("status", "--json", "--no-beliefs"))["description"]

    arms = "--arm", "A", "--arm", "B=1", "--arm", "C"
    run("init", *arms, "--policy", "UCB", "--floor", "5%", "--cap", "A=0.5", "--horizon", 9)
    run("update", "--floor", "B=1=20%", "--cap", "80%", "--policy", "Thompson")
    now = described()
    assert now["floors"] == {"each": 0.05, "arms": {"B=1": 0.2}, "best": []}
    assert (now["caps"], now["horizon"]) == ({"each": 0.8, "arms": {"A": 0.5}}, 9)
    run("update", "--cap", "none", "--horizon", "none", "--family", "poisson")
    assert not {"caps", "horizon"} & set(described())
    assert described()["policy"] == Thompson("poisson").to_dict()


def test_features_slates_and_leavers_reach_the_export_and_come_back(run, tmp_path):
    features = "--feature", "age=number", "--feature", "arm=category"
    for name in "default", "other":
        run("init", "--arm", "A", "--arm", "B", "--policy", "UCB", *features, "--name", name)
    case = "--id", "s", "--segment", "ann", "--feature", "age=41,5", "--feature", "arm==1+1"
    assert sorted(
        line.split("\t")[1] for line in run("decide", "--slate", 2, *case).splitlines()
    ) == [
        "A",
        "B",
    ]
    run("decide", "--context", '{"age": 3}')
    run("observe", "s:2", 0, "--left")
    run("export", "--output", "log.csv")
    lines = (tmp_path / "log.csv").read_text().splitlines()
    released = "id,at,segment,arm,outcome,status,probability,least_probability,experience,case_type"
    assert (
        lines[0] == f"{released},person,threshold,recorded,left,slate,position,age,feature.arm,"
        "outcome_at,holdout"
    )
    assert ",False,True,s,2,41.5,'=1+1," in lines[2]
    run("import", "log.csv", "--name", "other")
    with uc.Bandit.open("cases.db", "other") as other:
        back = other.history(all_segments=True)
    assert back["age"].tolist() == [41.5, 41.5, 3]
    assert (back["left"].tolist(), back["feature.arm"][0]) == ([False, True, False], "=1+1")


@pytest.mark.parametrize("answer", ["", "\n", "no\n"])
def test_erasing_and_deleting_ask_first(run, command, monkeypatch, answer):
    with uc.Bandit(ARMS, UCB(), store="cases.db") as bandit:
        play(bandit, 3, segment=7)
        bandit.decide(id="x")
    for arguments, question in (["erase", "--segment", 7], "7 (3 cases)"), (["delete"], "Delete"):
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        code, _, err = command(*arguments)
        assert (code, question in err, "--yes" in err) == (2, True, True)
    assert len(rows_in(run("export"))) == 4
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    run("erase", "--segment", 7)
    assert [row["id"] for row in rows_in(run("export"))] == ["x"]
    assert "nothing to erase" in command("erase", "--segment", 7)[2]
    run("delete", "--yes")
    assert "holds none" in command("export")[2]


def test_copy_goes_to_another_name_or_store(run, command):
    with uc.Bandit(ARMS, UCB(), store="cases.db", name="teams") as bandit:
        play(bandit, 5)
    written = run("export")
    run("copy", "--to-store", "other.db")
    run("copy", "--to-name", "spare")
    assert run("export", "--name", "spare") == written
    assert run("export", "--store", "other.db", "--name", "teams") == written
    assert "already" in command("copy", "--name", "teams", "--to-name", "spare")[2]


def test_status_gives_the_librarys_beliefs(run):
    with uc.Bandit(["A", "B"], Thompson(), store="cases.db") as bandit:
        for number in range(40):
            bandit.record("AB"[number % 2], number % 2, segment="east")
        expected = bandit.beliefs(segment="east")
    shown = json.loads(run("status", "--segment", "east", "--json"))["beliefs"]
    assert shown == expected.reset_index().to_dict("records")
    assert f"{expected['current']['B']:.4g} (" in run("status", "--segment", "east")
    together = json.loads(run("status", "--json"))
    assert [arm["mean"] for arm in together["arms"]] == [0, 1]
    assert together["beliefs"][1]["p_best_now"] > 0.99


def test_a_case_is_moved_explained_and_closed_from_the_shell(run, tmp_path):
    run("init", "--arm", "North", "--arm", "South", "--arm", "West", "--policy", "UCB")
    run("decide", "--id", "007", "--eligible", "north", "--eligible", "SOUTH ")
    explained = json.loads(run("explain", "007", "--json"))
    assert [arm["probability"] for arm in explained] == [0.5, 0.5, 0]
    assert run("reassign", "007", "west", "--reason", "sick\x1b[2J") == "007\tWest\t\n"
    (tmp_path / "done.csv").write_text("Case;Result\n007;yes\n")
    run("observe-table", "done.csv", "--id", "case", "--outcome", "result")
    assert "sick\\x1b[2J" in run("changes", "007")
    trail = json.loads(run("changes", "007", "--json"))
    assert [(it["what"], it["after"]) for it in trail[:2]] == [
        ("outcome", 1),
        ("reassigned", "West"),
    ]
    run("update", "--floor", "5%")
    assert json.loads(run("changes", "--json"))[0]["after"] == {"each": 0.05}
