import json
import random
import re

import pytest

from moot import InputError
from moot.teamfile import load

AB = "agents:\n  writer: Write.\n  critic: Judge.\n"
CHAT = AB + "team:\n  group_chat: [writer, critic]\n"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("# nothing\n", 1, "empty"),
        ("just words", 1, "must be a mapping"),
        (AB, 1, "say what to run"),
        (AB + "taem: writer", 4, "did you mean 'team'"),
        (AB + "team: [writer, critic]", 4, "pipeline: [first, second]"),
        (AB + "team:\n  pipeline:\n    - writer\n    - critc", 7, "did you mean 'critic'"),
        (AB + "team:\n  name: x\n  groupchat: [writer]", 6, "did you mean 'group_chat'"),
        (AB + "team:\n  pipeline:", 5, "needs members"),
        (AB + "team: writer\nbudget: {tokens: 50,000}", 5, "no commas"),
        (AB + "team: writer\nbudget:\n  calls: 1\n  tokens: -1", 7, "at least 0"),
        (AB + "team: writer\nbudget:\n  tokens:\n\n", 6, "whole number"),
        (AB + "  writer: Again.", 4, "also on line 2"),
        (AB + "people: {writer: }", 4, "also given on line 2"),
        (AB + "team: writer\n---\nteam: critic", 6, "second YAML document"),
        (CHAT + "  max_turn: 3", 6, "did you mean 'max_turns'"),
        (CHAT + "  max_turns: 2.5", 6, "whole number"),
        (CHAT + "  max_turns: 0", 6, "at least 1"),
        (CHAT + "  gate: finsh", 6, "did you mean 'finish'"),
        (CHAT + "  members: [writer]", 6, "given twice"),
        (CHAT + "  until: DONE", 6, "said: DONE"),
        (CHAT + "  until: {sad: DONE}", 6, "did you mean 'said'"),
        (CHAT + "  until: {said: DONE}", 6, "result"),
        (CHAT + "  result: writer\n  until:\n    said: DONE\n    by: critc", 9, "did you mean 'critic'"),
        ("teams:\n  x: {pipeline: [y]}\n  y: {parallel: [x]}", 3, "x → y → x"),
        ("agents:\n  a: {tools: [a]}", 2, "a → a"),
        ("models:\n  x: y\n  y: x", 3, "x → y → x"),
        ("models: {fast: local}\nagents:\n  a: {model: fsat}", 3, "did you mean 'fast'"),
        ("models:\n  default: dashscop:qwen", 2, "did you mean 'dashscope:qwen'"),
        ("models:\n  default: {name: qwen}", 2, "needs a base_url"),
        ("models:\n  default: {name: local, api_key: $KEY}", 2, "${NAME}"),
        ("models:\n  default: {name: local, api_key: ${KEY}}", 2, "quotes around ${NAME}"),
        ("agents:\n  a:\n    tools: [tools.py:growht]", 3, "did you mean 'growth'"),
        ("agents:\n  a:\n    tools: [tools.py:LIMIT]", 3, "not an agent, a team or a function"),
        ("agents:\n  a:\n    tools: [tools.py: growth]", 3, "no space"),
        ("agents:\n  a:\n  b: {checks: [a]}", 3, "must be a function"),
        ("agents:\n  a:\n    output: {n: intger}", 3, "did you mean 'integer'"),
        ("agents:\n  a: {instructions: Write, then stop.}", 2, "comma needs quotes"),
        ("agents:\n  a:\n    instructions: Note: be brief", 3, "needs quotes"),
        ("agents:\n  a:\n    instructions: 'open\nteam: a\n", 3, "quoted"),
        ("agents:\n\ta: Write.", 2, "tab"),
        ("agents:\n\u3000\u3000a: Write.", 2, "full-width or no-break space"),
        ("agents：\n  a: 写", 2, "full-width colon"),
        ("agents:\n  a:\n    instructions：写\nteam: a", 3, "full-width colon"),
        ("agents:\n  a:\n    instructions: 写\n    model：local\nteam: a", 4, "full-width colon"),
        (AB + "team:\n  pipeline: [writer，critic]", 5, "full-width comma"),
        (AB + "team: “writer”", 4, "curly quotes"),
        (AB + "team: a\x7f", 4, "U+007F"),
        ("```yaml\nteam: a\n```", 1, "Markdown fence"),
        (AB + "team: ｗｒｉｔｅｒ", 4, "full-width letters"),
        ("agents:\n  a:\xa0Write.\n  b: Judge.", 3, "Line 2: There is a full-width or no-break space"),
        ("team: !!python/object/apply:print [x]", 1, "tags"),
        ("team: &a [*a]", 1, "inside its own &anchor"),
    ],
)
def test_a_mistake_gives_its_line_and_cause(read, text, line, cause):
    with pytest.raises(InputError, match=rf"(?s)team\.yaml:{line}: .*{re.escape(cause)}"):
        read(text)


def chain(count, body, order=1):
    links = [f"  t{n}: {{pipeline: [{body.format(n=f't{n - 1}')}]}}\n" for n in range(1, count)]
    return "teams:\n" + "".join(["  t0: tools.py:shout\n", *links][::order])


LIMITS = {
    "1 MB": "#" * 2**20 + "\n",
    "100 levels": "team: " + "[" * 5000,
    "of 100 levels": "x-0: &a0 x\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(120)),
    "100,000 values": "x-0: &a0 x\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
    "10,000,000 characters": f"x-a: &a {'x' * 20_000}\nx-b: [{'*a, ' * 600}]",
    "100,000 members": chain(40, "{n}, {n}"),
    "50 levels": chain(60, "{n}"),
    "of 50 levels": chain(400, "{n}", -1),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_a_file_past_a_limit_is_refused(read, limit):
    with pytest.raises(InputError, match=limit):
        read(LIMITS[limit])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_file_reads_the_same_however_it_was_saved(folder, encoding):
    text = "---\nagents:\n  分析师:\n    instructions: |\n      找出关键数字，并说明风险。\nteam: 分析师\n---\n"
    (folder / "团队.YML").write_text(text, encoding=encoding, newline="\r\n")
    agent = load(folder / "团队.YML").member
    assert (agent.name, agent.instructions) == ("分析师", "找出关键数字，并说明风险。\n")


def test_json_is_a_team_file(read):
    assert read(json.dumps({"agents": {"a": "Smile 😀"}, "team": "a"})).member.instructions == "Smile 😀"


SAMPLE = """\
models:
  default: ollama:qwen3
  fast: {name: m, base_url: "http://localhost:1/v1", api_key: "${K:-k}", price: {input: 1, output: 2}}
agents:
  a: &a {model: fast, tools: [{tool: tools.py:growth, timeout: 2}], params: {k: [1]}, examples: [[q, r]]}
  b: {<<: *a, output: {x: [p, q], y: [text]}, checks: [tools.py:short]}
people: {c: Well}
teams:
  t: {group_chat: [a, b], until: {any: [{said: OK, by: b}]}, result: a, max_turns: 3}
team:
  pipeline: [t, c]
budget: {tokens: 5}
"""
PIECES = [
    *"{}[]:,&*!|>'\"%#?-~\t\n\0：\\",
    *["", "[]", "{}", "[[]]", "null", "1e999", "nan", "-1", "9" * 5000, "²", "<<", "*a", "!!str ", "${", "${NO}"],
    *['"\\ud800"', '"\\0.py:x"', '"\\UFFFFFFFF"', "%YAML 3.0\n---\n", "\n---\n", "x" * 300 + ".py:x", "default"],
    *["tools.py:LIMIT", "tools.py:Report", "tools.py:send", "tools.py:.", "agent", "human", "when", "name", "output"],
]


@pytest.mark.slow
def test_nothing_but_an_input_error_escapes(read):
    random_, loaded, tokens = random.Random(2), 0, re.findall(r"[\w.]+(?::\w+)?|.|\n", SAMPLE)
    words = [index for index, token in enumerate(tokens) if token[0].isalnum()]
    for _ in range(600):
        changed = list(tokens)
        for _ in range(random_.choice([1, 1, 2, 3])):
            index = random_.choice(words if random_.random() < 0.8 else range(len(tokens)))
            changed[index] = random_.choice(PIECES) if random_.random() < 0.6 else tokens[random_.choice(words)]
        try:
            loaded += bool(read("".join(changed)))
        except InputError as error:
            assert "team.yaml" in str(error)
    assert 0 < loaded < 300
