import json
import random
import re
from pathlib import Path

import pytest

TEAM = """
models: {default: {name: qwen, base_url: "http://localhost:1/v1", api_key: "${NO_SUCH_KEY}"}}
agents: {a: Write., b: Judge., c: {description: Stands in., tools: [flows.py:send]}}
people: {boss: Agreed?}
team: %s
"""
OWN = """
from moot import Member

class Debate(Member):
    def __init__(self, members: list[Member]):
        super().__init__()
        self.members = members

print("loading")
"""


def text(label):
    return re.sub(r"#(\d+);", lambda found: chr(int(found[1])), label)


class Drawing:
    """Reads the few kinds of line that a diagram may have, and fails on any other."""

    def __init__(self, source):
        self.labels, self.links, self.frames, path = {}, set(), {}, []
        first, *lines = map(str.strip, source.splitlines())
        assert first == "flowchart TB"
        for line in lines:
            if found := re.fullmatch(r'(subgraph )?(n\d+)[\[({/]+"([^"]+)"[\])}\\]+', line):
                self.labels[found[2]] = [text(each) for each in found[3].split("<br>")]
                self.frames[self.name(found[2])] = list(path)
                path += [self.name(found[2])] if found[1] else []
            elif found := re.fullmatch(r'(n\d+) -\.?->(?:\|"([^"]+)"\|)? (n\d+)', line):
                self.links.add(f"{self.name(found[1])} -{text(found[2] or '')}-> {self.name(found[3])}")
            elif line != "direction TB":
                assert line == "end" and path.pop()
        assert not path

    def name(self, id):
        return self.labels[id][0]


@pytest.fixture
def draw(moot):
    def draw(team):
        Path("own.py").write_text(OWN)
        Path("team.yaml").write_text(TEAM % team, encoding="utf-8")
        return Drawing(moot("diagram", "team.yaml").stdout)

    return draw


PATTERNS = {
    "{pipeline: [a, boss, c]}": ["a --> boss", "boss --> c", "c -may call-> send"],
    "{parallel: [a, b], merge: c}": ["at once --> a", "b --> c"],
    "{group_chat: [a, b], until: {said: OK, by: b}, result: a}": [
        "b says OK? -no-> a",
        "b says OK? -after 12 turns-> stopped",
    ],
    "{group_chat: [a, c], speaker: auto}": ["a model chooses --> c", "after 12 turns? -no-> a model chooses"],
    "{loop: a, until: {judged: b}}": ["b calls a stop? -asks-> b", "b calls a stop? -yes-> done"],
    "{review: [a, b]}": ["a -draft-> b", "b -notes-> a", "b -after 3 drafts-> stopped"],
    "{router: {x: a, y: b}, by: kind, default: y}": ["by kind -x-> a", "by kind -y, or else-> b"],
    "{graph: {a: {fallback: c}, z: {agent: b, needs: a}}}": ["a -fallback-> c", "a --> z (b)", "z (b) --> done"],
    "{state_machine: {a: [b], b: {by: ok, next: {true: end, false: a}}}}": ["by ok -true-> done", "by ok -false-> a"],
    "{map: a}": ["each item --> a", "a --> outputs in order"],
    "{vote: a}": ["up to 5 answers --> a", "majority? -no-> stopped"],
    "{planner: a, workers: [b]}": ["up to 20 tasks --> b", "all finished? -a task failed-> a"],
    "{reconcile: [a, b], arbiter: c}": ["b --> c", "c -leaves open-> notes for a person"],
    "{leader: a, workers: [b], hire: 2}": ["a -delegates-> b", "a -hires-> up to 2 hired", "a -answers-> done"],
    "{blackboard: [a, b], secretary: c}": ["all write at once --> b", "2 endorse one proposal? -yes-> c"],
    "{network: [a, b], links: {b: a}, first: b}": ["start --> b", "b -writes to-> a"],
    "{own.py:Debate: [a, b]}": ["Debate -may run-> a", "Debate -may run-> b"],
}


@pytest.mark.slow
def test_every_pattern_shows_its_flow_and_endings_without_a_key(draw):
    teams = ", ".join(PATTERNS)
    drawing = draw(f"{{parallel: [{teams}]}}")
    assert {link for links in PATTERNS.values() for link in links} - drawing.links == set()
    assert ["c", "Stands in."] in drawing.labels.values()
    assert ["send", "needs approval"] in drawing.labels.values()


def test_teams_nest_as_frames(draw):
    drawing = draw("{map: {graph: {x: {vote: {review: [a, b]}, retries: 2}}}, name: all, budget: {calls: 9}}")
    assert drawing.frames["a"] == ["all, Map, at most 9 calls", "Graph", "x (Vote), 2 retries", "Review"]


def test_any_name_stays_text(moot):
    pieces = [*"\"'`[](){}<>|#;:&*_\\%$-. ", "end", "<b>", "#35;", "分析师", "direction LR", "-->", "fa:fa-car", "1."]
    rng = random.Random(4)
    names = ["end", *{" ".join("".join(rng.choices(pieces, k=4)).split()) or "x" for _ in range(200)}]
    routes = {name: {"agent": {"name": name}} for name in names}
    Path("team.yaml").write_text(json.dumps({"team": {"router": {"routes": routes, "by": "k"}}}))
    source = moot("diagram", "team.yaml").stdout
    assert Drawing(source).links == {f"by k -{name}-> {name}" for name in names}
    labels = re.sub(r"#\d+;", "", "\n".join(re.findall(r'"(.*)"', source)))
    assert not re.search(r"[<>`*&#%$:\\\[\]]|direction LR", labels) and "分析师" in labels


def test_a_function_team_is_one_box(moot):
    assert list(Drawing(moot("diagram", "flows.py:counted").stdout).labels.values()) == [["counted"]]
