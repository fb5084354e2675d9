"""Times sessions, middleware, questions, documents and the other features: python -m benchmarks.features [FEATURE...]

Each is timed once through Python, the command and HTTP: small, at a usual size and at ten times that. The journal is on
disk, and the model answers at once. Times are the CPU of the process that does the work. Linux only.
"""

import asyncio
import base64
import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from uuid import uuid4

import moot
from benchmarks import everything, patterns
from benchmarks.patterns import BUDGET, after, agents, one
from benchmarks.trials import SCRATCH
from moot import Journal, Reply, Usage
from moot.testing import call

SIZES, WARM_UP, WAITING = (3, 100, 1000), 2, 4
CHINESE = "仓库 运费 合同 华南 季度 退货 供应商 检验 延误 发票 客户 库存 上涨 下降 审批 港口"
ENGLISH = "freight invoice depot rose fell audit supplier delay the of quarter refund harbour stock late paid"


def prose(lines, seed=0):
    """Lines of about 100 characters, each with a Chinese sentence, an English sentence and a figure."""
    pick = random.Random(seed)

    def words(vocabulary, between):
        return between.join(pick.choices(vocabulary.split(), k=10))

    return "\n".join(
        f"{words(CHINESE, '')}。Order {pick.randrange(10**6)} {words(ENGLISH, ' ')}." for _ in range(lines)
    )


TASK, USER = prose(1), "lin"


def team(name):
    return getattr(sys.modules[__name__], name)


def new_id():
    return uuid4().hex


def ended(id, status="done"):
    """Checks that the timed work was really done. Gives the run's record."""
    record = Journal().read(id)
    if record.status != status:
        sys.exit(f"Run {id} should be {status}, but is {record.status}: {record.reason}")
    return record


def cpu(work):
    before = time.process_time()
    work()
    return 1000 * (time.process_time() - before)


# The three interfaces. Each method gives milliseconds of CPU, and an interface lacks the methods that it cannot offer.


class Python:
    label = "Python"

    def run(self, name, id, task=TASK, session=None, file=None, waits=False):
        member = team(name)
        return cpu(
            lambda: member.run(
                [task, moot.read_file(file)] if file else task, id=id, user=USER, session=session, budget=BUDGET
            ).wait()
        )

    def stream(self, name, id):
        async def read():
            return [piece async for piece in team(name).run(TASK, id=id).stream_text()]

        return cpu(lambda: asyncio.run(read()))

    def answer(self, name, id, answers):
        given = {
            key: moot.Approve(**each["approve"]) if isinstance(each, dict) else each for key, each in answers.items()
        }
        return cpu(lambda: team(name).resume(id, answers=given).wait())

    def fork(self, name, id, at):
        return cpu(lambda: team(name).fork(id, at=at, budget=BUDGET).wait().finished())

    def search(self, words):
        return cpu(lambda: Journal().list(search=words, limit=50))

    def turns(self, session):
        return cpu(lambda: (Journal().sessions(limit=50), Journal().turns(session)))

    def each(self, name, table, out):
        async def job():
            assert (await moot.run_each(team(name), table, out, budget=BUDGET)).status == "done"

        return cpu(lambda: asyncio.run(job()))

    def steer(self, name, id, texts):
        async def steered():
            run = team(name).run(TASK, id=id, budget=BUDGET)
            for text in texts:
                await run.steer(text)
            await run

        return cpu(lambda: asyncio.run(steered()))

    def answer_live(self, name, id):
        async def agree(question):
            return True

        return cpu(lambda: team(name).run(TASK, id=id, ask=agree, budget=BUDGET).wait())


class Command:
    label = "command"

    def run(self, name, id, task=TASK, session=None, file=None, waits=False):
        options = ["--user", USER] + ["--session", session] * bool(session) + ["--file", file] * bool(file)
        return self._start("run", f"{__file__}:{name}", task, "--id", id, *options, status=WAITING * waits)

    def stream(self, name, id):
        return self._start("run", f"{__file__}:{name}", TASK, "--id", id, "--stream")

    def answer_one(self, name, id, question, text):
        return everything.moot("answer", id, question, text, status=WAITING)

    def steer_once(self, id):
        return everything.moot("steer", id, TASK)

    def fork(self, name, id, at):
        return self._start("fork", id, "--at", at, "--team", f"{__file__}:{name}")

    def turns(self, session):
        return everything.moot("sessions", session, "--limit", 0)

    def each(self, name, table, out):
        return self._start("run", f"{__file__}:{name}", "--each", table, "--out", out)

    def talk(self, name, session, lines):
        return everything.moot("chat", f"{__file__}:{name}", "--session", session, typed="\n".join(lines))

    def _start(self, *arguments, status=0):
        return everything.moot(*arguments, "--max-calls", BUDGET.calls, status=status)


class Http:
    label = "HTTP"

    def __init__(self, timed):
        self._timed = timed

    def run(self, name, id, task=TASK, session=None, file=None, waits=False):
        files = [{"name": file.name, "data": base64.b64encode(file.read_bytes()).decode()}] if file else []
        return self._follow(
            id, "/api/runs", {"team": name, "task": task, "id": id, "user": USER, "session": session, "files": files}
        )

    def stream(self, name, id):
        return self._timed(everything.started(name, id)[0], ("GET", f"/api/runs/{id}/text", None))

    def answer(self, name, id, answers):
        return self._follow(id, f"/api/runs/{id}/answer", {"answers": answers})

    def fork(self, name, id, at):
        return self._follow(fork := new_id(), f"/api/runs/{id}/fork", {"at": at, "id": fork})

    def search(self, words):
        return self._timed(("GET", f"/api/runs?search={words.replace(' ', '+')}", None))

    def turns(self, session):
        return self._timed(("GET", "/api/sessions", None), ("GET", f"/api/sessions/{session}", None))

    def steer(self, name, id, texts):
        start, follow = everything.started(name, id)
        return self._timed(start, *(("POST", f"/api/runs/{id}/steer", {"text": text}) for text in texts), follow)

    def steer_once(self, id):
        return self._timed(("POST", f"/api/runs/{id}/steer", {"text": TASK}))

    def answer_once(self, id, question):
        return self._timed(("POST", f"/api/runs/{id}/answer", {"answers": {question: True}}))

    def questions(self):
        return self._timed(("GET", "/api/questions?limit=1", None))

    def chat(self, name, messages):
        return self._timed(("POST", "/v1/chat/completions", {"model": name, "messages": messages}))

    def a2a(self, name, context, text):
        message = {"messageId": new_id(), "contextId": context, "role": "ROLE_USER", "parts": [{"text": text}]}
        body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
        return self._timed(("POST", f"/a2a/{name}", body))

    def _follow(self, id, path, body):
        return self._timed(("POST", path, body), ("GET", f"/api/runs/{id}/events", None))


# What is timed. Each takes an interface, a team's name and the size, and prepares what it needs before the timing.


def run(through, name, size, task=lambda size: TASK, file=lambda size: None):
    spent = through.run(name, id := new_id(), task(size), file=file(size))
    ended(id)
    return spent


def stream(through, name, size):
    spent = through.stream(name, id := new_id())
    ended(id)
    return spent


@cache
def long_session(name, size):
    async def talk():
        for number in range(size):
            (await team(name).run(prose(1, number), session=name, user=USER)).finished()

    asyncio.run(talk())
    return name


def next_turn(through, name, size):
    spent = through.run(name, id := new_id(), session=long_session(name, size))
    ended(id)
    return spent


def list_turns(through, name, size):
    return through.turns(long_session(name, size))


def talk(through, name, size):
    spent = through.talk(name, session := new_id(), prose(size).splitlines())
    assert len(Journal().turns(session)) == size
    return spent


def a2a_turn(through, name, size):
    context = new_id()
    *_, spent = [through.a2a(name, context, line) for line in prose(size + 1).splitlines()]
    assert Journal().list(limit=1)[0].turn == size + 1
    return spent


def chat(through, name, size):
    history = [{"role": ("user", "assistant")[n % 2], "content": prose(2, n)} for n in range(2 * size + 1)]
    return through.chat(name, history)


def known_chat(through, name, size):
    """The server has seen all of the history but its last message."""
    history = [{"role": ("user", "assistant")[n % 2], "content": prose(2, n)} for n in range(2 * size + 1)]
    through.chat(name, history)
    answer = ended(Journal().list(limit=1)[0].id).root.output[-1].text
    return through.chat(name, [*history, {"role": "assistant", "content": answer}, {"role": "user", "content": TASK}])


def while_live(through, name, size, action):
    """Times an action on a run that is live in this process, and has `size` open questions."""

    async def live():
        work = asyncio.ensure_future(handle := team(name).run(TASK, id=(id := new_id()), budget=BUDGET))
        await asyncio.sleep(0.1)
        while len(questions := Journal().read(id).questions) < size:
            await asyncio.sleep(0.1)
        spent = await asyncio.to_thread(action, through, id, questions[-1].id)
        handle.cancel()
        await work
        return spent

    return asyncio.run(live())


def steer_once(through, id, question):
    return through.steer_once(id)


def answer_once(through, id, question):
    return through.answer_once(id, question)


def list_questions(through, id, question):
    return through.questions()


def steer(through, name, size):
    spent = through.steer(name, id := new_id(), [*prose(size).splitlines(), "结束"])
    ended(id)
    return spent


def ask(through, name, size):
    spent = through.run(name, id := new_id(), waits=True)
    assert len(ended(id, "waiting").questions) == size
    return spent


def answer_all(through, name, size, answer):
    through.run(name, id := new_id(), waits=True)
    spent = through.answer(name, id, {each.id: answer for each in ended(id, "waiting").questions})
    ended(id)
    return spent


def answer_one(through, name, size):
    through.run(name, id := new_id(), waits=True)
    last = ended(id, "waiting").questions[-1].id
    if isinstance(through, Command):
        spent = through.answer_one(name, id, last, "yes amount=60")
    else:
        spent = through.answer(name, id, {last: {"approve": {"amount": 60}}})
    assert len(ended(id, "waiting").questions) == size - 1
    return spent


def answer_live(through, name, size):
    spent = through.answer_live(name, id := new_id())
    ended(id)
    return spent


def fork(through, name, size):
    Python().run(name, id := new_id())
    return through.fork(name, id, max(step.number for step in ended(id).root.walk() if step.kind == "model"))


def add_runs(name, count):
    async def fill():
        for number in range(count):
            await team(name).run(prose(30, number))

    asyncio.run(fill())


def search(through, name, size):
    add_runs(name, size - len(Journal().list()))
    through.search("freight")
    return through.search("harbour typhoon")


def first_search(through, name, size):
    """A search first indexes the runs that have ended since the last search."""
    through.search("freight")
    add_runs(name, size)
    return through.search("harbour typhoon")


def each(through, name, size):
    return through.each(name, table_file(size), f"{new_id()}.csv")


# The inputs.


@cache
def table_file(size):
    with (path := Path(f"orders-{size}.csv")).open("w", newline="") as file:
        csv.writer(file).writerows([("编号", "note"), *((f"{n:05}", prose(2, n)) for n in range(size))])
    return path


@cache
def workbook(size):
    import openpyxl

    book = openpyxl.Workbook()
    for number, line in enumerate(prose(10 * size).splitlines()):
        book.active.append([number, line, number * 1.25])
    book.save(path := Path(f"orders-{size}.xlsx"))
    return path


@cache
def document(kind, size):
    from benchmarks import documents as make

    lines = prose(10 * size).splitlines()
    if kind == "docx":
        path = make.docx("".join(map(make.paragraph, lines)))
    elif kind == "pptx":
        path = make.pptx(*(make.slide(make.shape(make.drawn(line))) for line in lines[:size]))
    elif kind == "pdf":
        drawn = [f"BT /F 10 Tf 50 {780 - n % 10 * 12} Td ({line.split('。')[1]}) Tj ET" for n, line in enumerate(lines)]
        path = make.pdf(*("\n".join(drawn[n : n + 10]) for n in range(0, len(drawn), 10)))
    else:
        path = make.saved("a.html", "<meta charset=utf-8>" + "".join(f"<div><p>{line}</p></div>" for line in lines))
    return Path(path).rename(f"report-{size}.{kind}")


def folder(size):
    if not (path := Path(f"folder-{size}")).exists():
        for number in range(size):
            (path / str(number // 30)).mkdir(parents=True, exist_ok=True)
            (path / str(number // 30) / f"{number}.md").write_text(prose(30, number))
    return path


def index(through, name, size):
    return cpu(lambda: asyncio.run(moot.Knowledge(folder(size)).refresh()))


def indexed_run(through, name, size):
    asyncio.run(moot.Knowledge(folder(size)).refresh())
    return run(through, name, size)


EMBEDDING_SERVICE = """
import random, sys
from moot.testing import MockService
def embed(text):
    pick = random.Random(text)
    return [pick.uniform(-1, 1) for _ in range(1024)]
with MockService(embed=embed) as service:
    print(service.url, flush=True)
    sys.stdin.read()
"""


def by_meaning(through, name, size, is_indexed):
    """The embedding service has a process of its own, so its CPU is not counted."""
    command, pipe = [sys.executable, "-c", EMBEDDING_SERVICE], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as service:
        model = moot.Model("embedder", base_url=service.stdout.readline().strip())
        knowledge = moot.Knowledge(folder(size), embedding_model=model, index=new_id())
        spent = cpu(lambda: asyncio.run(knowledge.refresh()))
        return cpu(lambda: asyncio.run(knowledge.search("供应商延误 late invoice"))) if is_indexed else spent


# The teams.


class Streaming:
    name = "streaming"

    def __init__(self, lines):
        self.text = prose(lines)

    async def complete(self, request):
        for start in range(0, len(self.text), 4):
            request.on_text(self.text[start : start + 4])
            await asyncio.sleep(0)
        return Reply(self.text, usage=Usage(input_tokens=50, output_tokens=len(self.text) // 4))


class PassOn(moot.Middleware):
    async def on_run(self, ctx, task, call_next):
        return await call_next(task)

    async def on_model(self, ctx, request, call_next):
        return await call_next(request)

    async def on_tool(self, ctx, call, call_next):
        return await call_next(call)


def allowed(text: str):
    return "密码" not in text


async def post(query: str) -> str:
    return query[::-1]


@moot.tool(approval=True)
async def refund(amount: int) -> str:
    return f"已退款 {amount}"


@moot.tool(external=True)
async def locate(amount: int) -> str: ...


def calling(*calls):
    """The part of an agent that makes these calls, and then answers."""
    return lambda request, text: text if request.last.role == "tool" else list(calls)


def tool_loop(size, tool=patterns.look_up, name="look_up", **options):
    part = after(size, lambda text: [call(name, query=text)], str)
    return one("agent", part, tools=[tool], max_steps=size, **options)


def mapped(size, member, **options):
    return moot.Pipeline([lambda _: prose(size).splitlines(), moot.Map(member)], **options)


def asking(size, tool=refund, name="refund"):
    return mapped(size, one("clerk", calling(call(name, amount=80)), tools=[tool]))


def busy(size):
    async def hold(task: str):
        await asyncio.sleep(600)

    return moot.Parallel([asking(size), hold])


def listener(size):
    """An agent that works until it is told to end."""

    async def wait(query: str) -> str:
        await asyncio.sleep(0.05)
        return ""

    def part(request, text):
        return text if request.last.text.rstrip().endswith("结束") else [call("wait", query=text[:20])]

    return one("agent", part, tools=[moot.tool(wait, idempotent=True)], max_steps=10**5)


def searcher(size):
    knowledge = moot.Knowledge(folder(size))
    return one("clerk", calling(call(knowledge.name, query="供应商延误 late invoice")), tools=[knowledge])


def coder(size):
    def part(request, text):
        calls = [call("list_files"), call("search_files", text="Order 77"), call("read_file", path="0/0.md")]
        return text if request.last.role == "tool" else [*calls, call("write_file", path="note.txt", text=text)]

    return one("coder", part, tools=[moot.Workspace(folder(size), commands=False)])


def tester(size):
    part = calling(call("run_command", command="grep -rl Order . | wc -l"))
    return one("tester", part, tools=[moot.Workspace(folder(size))])


def single(size):
    return one("agent")


def desk(size):
    return moot.Pipeline(agents(2))


def counter(size):
    return moot.Pipeline([lambda task: len(str(task))])


def guardrail():
    return [moot.Guardrail(task=allowed, answer=allowed)]


def redact():
    return [moot.Redact([r"\d{6}", r"1[3-9]\d{9}"])]


def guarded(size):
    return moot.Pipeline(agents(2), middleware=guardrail() + redact())


def long_list(size):
    return prose(size).splitlines()


def computed(size):
    return mapped(size, moot.Agent("agent", lambda ctx: f"你在为 {ctx.user} 工作。", model=patterns.Instant()))


ALL, NO_COMMAND = (Python, Command, Http), (Python, Http)
#: By name: the row's label, in which N is the size; the team; what is timed; and the interfaces.
FEATURES = {
    "search": ("Search N runs", single, search, NO_COMMAND),
    "first": ("The first search after N new runs", single, first_search, [Python]),
    "turn": ("A session's turn after N turns", desk, next_turn, ALL),
    "turns": ("List a session of N turns", desk, list_turns, ALL),
    "talk": ("`moot chat` of N turns", desk, talk, [Command]),
    "a2a": ("An A2A context's turn after N turns", desk, a2a_turn, [Http]),
    "chat": ("`/v1` with a new history of N turns", desk, chat, [Http]),
    "known": ("`/v1` with a known history of N turns", desk, known_chat, [Http]),
    "guarded": ("`/v1` with a new history of N turns, under a `Guardrail` and `Redact`", guarded, chat, [Http]),
    "private": ("A session's turn after N turns, under a `Guardrail` and `Redact`", guarded, next_turn, NO_COMMAND),
    "stream": ("Stream an answer of N lines", lambda n: moot.Agent("agent", model=Streaming(n)), stream, ALL),
    "steer": ("Steer a run N times", listener, steer, NO_COMMAND),
    "tools": ("N calls of an idempotent tool", tool_loop, run, ALL),
    "effects": ("N calls of a tool that is not idempotent", partial(tool_loop, tool=post, name="post"), run, ALL),
    "middleware": ("N tool calls under middleware", lambda n: tool_loop(n, middleware=[PassOn()]), run, ALL),
    "redact": ("N tool calls under `Redact`", lambda n: tool_loop(n, middleware=redact()), run, ALL),
    "guardrail": ("N items, each with a `Guardrail`", lambda n: mapped(n, one("a", middleware=guardrail())), run, ALL),
    "computed": ("N items with computed instructions", computed, run, ALL),
    "fork": ("Fork at the last of N calls", patterns.pipeline, fork, ALL),
    "ask": ("Open N approvals", asking, ask, ALL),
    "one": ("Answer one of N approvals with `Approve`", asking, answer_one, ALL),
    "approve": (
        "Answer all N with `Approve`",
        asking,
        partial(answer_all, answer={"approve": {"amount": 60}}),
        NO_COMMAND,
    ),
    "external": (
        "Answer N external calls",
        partial(asking, tool=locate, name="locate"),
        partial(answer_all, answer="深圳"),
        NO_COMMAND,
    ),
    "live": ("Answer N approvals with `ask=`", asking, answer_live, [Python]),
    "letter": ("Steer another process's run of N items", busy, partial(while_live, action=steer_once), (Command, Http)),
    "reply": ("Answer one of its N open questions", busy, partial(while_live, action=answer_once), [Http]),
    "open": ("List its N open questions", busy, partial(while_live, action=list_questions), [Http]),
    "each": ("A table of N rows", single, each, (Python, Command)),
    "list": (
        "A `Map` over a list of N lines",
        lambda n: moot.Map(one("item")),
        partial(run, task=long_list),
        NO_COMMAND,
    ),
    "wide": (
        "N agents share a task of 1,000 lines",
        patterns.parallel,
        partial(run, task=lambda n: prose(1000)),
        NO_COMMAND,
    ),
    "hidden": (
        "The same under `Redact`",
        lambda n: moot.Parallel(agents(n), middleware=redact()),
        partial(run, task=lambda n: prose(1000)),
        [Python],
    ),
    "index": ("`Knowledge` indexes N files", searcher, index, [Python]),
    "knowledge": ("An agent searches N indexed files", searcher, indexed_run, ALL),
    "embed": ("`Knowledge` embeds N files", single, partial(by_meaning, is_indexed=False), [Python]),
    "meaning": ("Search N embedded files", single, partial(by_meaning, is_indexed=True), [Python]),
    "shell": ("`Workspace` runs a command on N files", tester, run, ALL),
    "workspace": ("`Workspace` lists, searches, reads and writes in N files", coder, run, ALL),
    "xlsx": ("Read 10 N rows of Excel", counter, partial(run, file=workbook), ALL),
    "docx": ("Read 10 N paragraphs of Word", counter, partial(run, file=partial(document, "docx")), ALL),
    "pptx": ("Read N slides", counter, partial(run, file=partial(document, "pptx")), ALL),
    "pdf": ("Read N pages of PDF", counter, partial(run, file=partial(document, "pdf")), ALL),
    "html": ("Read 10 N paragraphs of HTML", counter, partial(run, file=partial(document, "html")), ALL),
}


def __getattr__(name):
    feature, _, size = name.rpartition("_")
    if feature not in FEATURES:
        raise AttributeError(name)
    return globals().setdefault(name, moot.Pipeline([FEATURES[feature][1](int(size))], name=name))


def rows(features):
    names = [f"{feature}_{size}" for feature in features for size in (WARM_UP, *SIZES)]
    with everything.server(*names, module="benchmarks.features") as timed:
        for feature in features:
            label, _, measure, kinds = FEATURES[feature]
            interfaces = [each for each in (Python(), Command(), Http(timed)) if type(each) in kinds]
            for each in interfaces:
                if not isinstance(each, Command):  # which starts afresh every time
                    measure(each, f"{feature}_{WARM_UP}", WARM_UP)
            columns = [[measure(each, f"{feature}_{size}", size) for each in interfaces] for size in SIZES]
            yield from zip((f"{label}, {each.label}" for each in interfaces), zip(*columns, strict=True), strict=True)


if __name__ == "__main__":
    if not FEATURES.keys() >= set(sys.argv[1:]):
        sys.exit(f"{__doc__}\nThe features are: {' '.join(FEATURES)}")
    SCRATCH.mkdir(exist_ok=True)
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join(
        [str(Path(__file__).parents[1]), *map(os.path.abspath, filter(None, inherited))]
    )
    with tempfile.TemporaryDirectory(dir=SCRATCH) as home:
        os.chdir(home)
        os.environ["MOOT_JOURNAL"] = f"{home}/runs.db"
        everything.table("Feature, in ms, where N is", rows(sys.argv[1:] or FEATURES), SIZES)
