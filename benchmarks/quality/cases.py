"""The suites: who takes part in each, and its cases."""

import itertools
import json
import shlex

from benchmarks.environments import ROOT

PEERS = ["pydantic_ai", "agents_sdk", "agno", "agentscope", "dspy", "autogen"]
_TYPED = ["moot", "pydantic_ai", "agents_sdk", "agno", "agentscope"]
CONTESTANTS = {
    "gsm8k": ["prose", *_TYPED, "dspy"],
    "mgsm": ["prose", *_TYPED, "dspy"],
    "bfcl": _TYPED,  # DSPy's ReAct makes one call a step, so it could never pass a parallel case
    "teams": ["moot", "vote", "sandbox", "review", "panel"],
    "patterns": ["moot"],
    "examples": ["moot"],
    "course": ["moot", "autogen"],
}
FILES = {"gsm8k": "gsm8k.jsonl", "teams": "gsm8k.jsonl", "mgsm": "mgsm_zh.jsonl", "bfcl": "bfcl.jsonl"}
#: The requests that one case may make.
MOST_REQUESTS = {"gsm8k": 6, "mgsm": 6, "bfcl": 6, "teams": 30, "patterns": 60, "examples": 80, "course": 30}

#: Each example's task in the language that its README does not use, as arguments of `moot run`.
TRANSLATED = {
    "weekly_report": ("zh", "--file projects_zh.csv"),
    "brainstorm_then_execute": ("zh", "让更多青少年走进我们的图书馆"),
    "course": ("en", "'Write an introductory pandas course for complete beginners'"),
    "course_blackboard": ("en", "'Design an introductory pandas course for complete beginners'"),
    "customer_service": ("zh", "'订单 A1001 一直没有送到，我要退款。'"),
    "industry_report": ("zh", "写一份家用储能电池市场的报告"),
    "moderation": ("zh", "手表低价甩卖！！！私信我拿链接"),
    "proposal": ("zh", "在六月之前把我们的计费系统迁到云上"),
    "research_report": ("zh", "我们应该在北区提供当日达配送吗？"),
    "sales_analysis": ("zh", "哪个地区增长最快？ --file sales.xlsx"),
    "software_plan": ("zh", "为一家连锁诊所规划一个预约系统"),
}


def read_lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line.strip()]


def load(suite, data, tuning, repeats):
    """A suite's cases, in an order in which any first few are a fair sample."""
    if suite not in FILES:
        jobs = {"patterns": _patterns, "examples": _examples, "course": _course}[suite]()
        return [job | {"id": f"{job['name']}-{job['language']}-{n + 1}"} for n in range(repeats) for job in jobs]
    rows = read_lines(data / FILES[suite])
    if suite == "bfcl":
        return _across_categories([row for n, row in enumerate(rows) if (n % 4 == 0) == tuning])
    language, first = ("zh", 25) if suite == "mgsm" else ("en", 40)
    return [row | {"language": language} for row in (rows[:first] if tuning else rows[first:])]


def category(case_id):
    return case_id.rpartition("_")[0]


def _across_categories(rows):
    groups = {}
    for row in rows:
        groups.setdefault(category(row["id"]), []).append(row | {"input": row["question"][0][-1]["content"]})
    return [row for turn in itertools.zip_longest(*groups.values()) for row in turn if row]


def _patterns():
    from benchmarks.quality.jobs import JOBS

    return [{"name": name, "language": language} for name in JOBS for language in ("en", "zh")]


def _examples():
    jobs = []
    for name, (language, translated) in TRANSLATED.items():
        folder, command = ROOT / "examples" / name, "moot run team.yaml "
        lines = (folder / "README.md").read_text("utf-8").splitlines()
        original = next(line for line in lines if line.startswith(command)).removeprefix(command)
        for each, arguments in [("en" if language == "zh" else "zh", original), (language, translated)]:
            words = shlex.split(arguments)
            files = [str(folder / path) for option, path in itertools.pairwise(words) if option == "--file"]
            task = "" if words[0].startswith("--") else words[0]
            jobs.append({"name": name, "language": each, "input": task, "files": files, "folder": str(folder)})
    return jobs


def _course():
    return [{"name": "course", "language": "en"}]
