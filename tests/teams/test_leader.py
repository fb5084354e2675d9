import pytest
from pydantic import BaseModel

from moot import Agent, Hiring, InputError, Leader, Message, tool
from moot.testing import MockService, ScriptedModel, call


def delegate(to, task="do it", *attach):
    return call("delegate", to=to, task=task, attach=list(attach))


def told(model, request=-1):
    return [message["content"] for message in model.requests[request].messages if message["role"] == "tool"]


async def test_work_moves_by_reference_and_each_worker_has_a_fresh_context(echo):
    script = [delegate("设计 师", "outline", "task"), delegate("writer", "write {{r1}}", "r1")], "Course:\n{{r2}}"
    with MockService(*script) as service:
        team = Leader(Agent("boss", "Secret.", model=service.model()), [echo("设计 师"), echo("writer")])
        result = await team.run(Message("pandas", "brief.txt"))
    assert result.text == "Course:\nwriter(write {{r1}}\n\nr1 (设计 师):\n设计 师(outline\n\nbrief.txt: pandas))"
    [spec] = service.requests[0]["tools"]
    assert spec["function"]["parameters"]["properties"]["to"]["enum"] == ["设计 师", "writer"]
    assert [(task["id"], task["status"]) for task in result.details["tasks"]] == [("r1", "done"), ("r2", "done")]
    assert (result.usage.calls, service.refused) == (4, [])


async def test_independent_tasks_run_at_once_and_are_named_in_the_order_delegated():
    with MockService(lambda request: request.last.text, latency=0.2) as service:
        model = ScriptedModel([delegate("w", str(n)) for n in range(4)], "{{r4}}{{r1}}")
        result = await Leader(Agent("boss", model=model), [Agent("w")]).run("x", model=service.model())
    assert (result.text, service.peak) == ("30", 4)


async def test_the_leader_recovers_from_wrong_names_and_failed_workers(echo):
    broken = tool(lambda text: 1 / 0, name="broken")
    model = ScriptedModel(
        [delegate("broken"), delegate("w", "x", "r1"), delegate("w", "x", "r9"), delegate("nobody")],
        delegate(" W", "again"),
        "{{r1}}",
        "{{r4}}",
    )
    result = await Leader(Agent("boss", model=model), [broken, echo("w")]).run("x")
    assert result.text == "w(again)"
    for answer, cause in zip(told(model, 1), ["ZeroDivision", "r1, which", "'r9'", "Valid: broken, w"], strict=True):
        assert cause in answer
    assert "{{r1}} is no finished result" in model.requests[3].last.text


async def test_references_expand_inside_a_typed_answer_and_leaders_nest():
    class Plan(BaseModel):
        body: str

    worker = tool(lambda text: 'say "hi"\n{{r1}}', name="w")
    inner = Leader(Agent("mid", model=ScriptedModel(delegate("w"), "<{{r1}}>")), [worker])
    boss = Agent("boss", model=ScriptedModel(delegate("mid"), {"body": "{{r1}}"}), output=Plan)
    assert (await Leader(boss, [inner]).run("x")).output.body == '<say "hi"\n{{r1}}>'


async def test_a_leader_hires_only_so_many_and_only_with_allowed_tools():
    def look(text: str):
        return "seen"

    def hire(name, *tools):
        return call("hire", name=name, instructions=f"You are {name}.", tools=list(tools))

    boss = ScriptedModel([hire("rogue", "shell"), hire("dba", "look"), hire("extra"), delegate("dba")], "{{r1}}")
    hired = ScriptedModel(call("look", text="x"), "schema")
    result = await Leader(Agent("boss", model=boss), hire=Hiring(1, tools=[look], model=hired)).run("x")
    assert (result.text, hired.requests[0].setup.instructions[:12]) == ("schema", "You are dba.")
    assert ("unknown name 'shell'" in told(boss)[0], "only 1" in told(boss)[2]) == (True, True)


async def test_workers_can_consult_each_other(echo):
    front = Agent("front", model=ScriptedModel(call("back", task="api?"), lambda request: request.last.text))
    team = Leader(Agent("boss", model=ScriptedModel(delegate("front"), "{{r1}}")), [front, echo("back")], consult=True)
    assert (await team.run("x")).text == "back(api?)"


async def test_a_leader_still_knows_what_is_done_after_compaction():
    model = ScriptedModel(*(delegate("w", f"part {n}") for n in range(6)), "{{r1}}", window=1500)
    team = Leader(Agent("boss", model=model, compaction="trim"), [tool(lambda text: f"{text} " * 120, name="w")])
    assert (await team.run("x")).text.startswith("part 0 part 0")
    assert "r1 (w, done): part 0" in model.requests[-1].messages[1]["content"]


def test_a_leader_needs_an_agent_and_someone_to_lead():
    for arguments in [(str, [Agent("w")]), (Agent("boss"), [])]:
        with pytest.raises(InputError):
            Leader(*arguments)


async def test_a_mention_attaches_and_a_refused_call_never_shifts_a_name_silently(echo):
    first = [delegate("nobody", "A"), delegate("w", "B"), delegate("w", "use A", "r1")]
    model = ScriptedModel(first, delegate("w", "polish {{r1}}"), "{R2} {r7}")
    result = await Leader(Agent("boss", model=model), [echo("w")]).run("x")
    assert ("names have moved" in told(model, 1)[2], result.text) == (True, "w(polish {{r1}}\n\nr1 (w): w(B)) {r7}")


async def test_the_list_of_what_is_done_never_fills_the_view():
    model = ScriptedModel(*(delegate("w", f"part {n}") for n in range(900)), "{{r1}}", window=8000)
    team = Leader(
        Agent("boss", model=model, compaction="trim", max_steps=901), [tool(str.upper, name="w", idempotent=True)]
    )
    assert (await team.run("x")).text == "PART 0"
    assert "Delegated so far, after r1 to r" in model.requests[-1].messages[1]["content"]


async def test_attach_is_a_choice_of_names_that_stays_the_same_from_call_to_call(echo):
    model = ScriptedModel(delegate("w", "A", "r1"), delegate("w", "B", "{{r1}}"), "{{r2}}")
    assert (await Leader(Agent("boss", model=model), [echo("w")]).run("x")).text == "w(B\n\nr1 (w): w(A))"


async def test_the_tools_of_a_lead_stay_the_same_after_its_first_turn_so_that_prefix_caches_hit(echo):
    model = ScriptedModel(delegate("w", "A"), delegate("w", "B", "r1"), "{{r2}}")
    await Leader(Agent("boss", model=model), [echo("w")]).run("x")
    assert model.requests[1].setup.tools == model.requests[-1].setup.tools


async def test_the_lead_can_answer_with_results_by_a_call_once_it_has_read_them(echo):
    early = [delegate("w", "A"), delegate("w", "B"), call("answer_with", results=["r1"])]
    model = ScriptedModel(early, call("answer_with", results=["r2", "r1", "r2"]))
    run = Leader(Agent("boss", model=model), [echo("w")]).run("x")
    assert "".join([piece async for piece in run.stream_text()]) == (await run).text == "w(B)\n\nw(A)"


@pytest.mark.parametrize("names", [[], ["r1", "r2"]])
async def test_an_answer_with_results_that_do_not_exist_is_refused(echo, names):
    model = ScriptedModel(delegate("w"), call("answer_with", results=names), call("answer_with", results=["r1"]))
    assert (await Leader(Agent("boss", model=model), [echo("w")]).run("x")).text == "w(do it)"
    assert "only results that are done" in told(model)[-1]


async def test_results_given_by_a_call_must_pass_the_checks_of_the_lead(echo):
    model = ScriptedModel(delegate("w"), call("answer_with", results=["r1"]), "Title: {{r1}}")
    lead = Agent("boss", model=model, checks=[lambda text: text.startswith("Title") or "Add a title."])
    assert (await Leader(lead, [echo("w")]).run("x")).text == "Title: w(do it)"


async def test_a_lead_with_typed_output_is_not_offered_results_as_its_answer(echo):
    model = ScriptedModel(delegate("w"), '{"value": ["{{r1}}"]}')
    assert (await Leader(Agent("boss", model=model, output=list[str]), [echo("w")]).run("x")).output == ["w(do it)"]
    assert "answer_with" not in str(model.requests[1].setup)


async def test_a_lead_that_attaches_a_result_too_early_is_then_offered_only_finished_ones(echo):
    model = ScriptedModel(delegate("w", "A", "r2"), delegate("w"), "{{r2}}")
    await Leader(Agent("boss", model=model), [echo("w")]).run("x")
    offered = [each.setup.tools[0].parameters["properties"]["attach"]["items"]["enum"] for each in model.requests]
    assert offered == [["task"], ["task"], ["task", "r2"]]


@pytest.mark.parametrize("wrong", ["Here are the results:", "Results are named r1, r2, … in that order."])
async def test_a_bare_opening_or_an_echo_of_the_brief_is_sent_back(echo, wrong):
    model = ScriptedModel(delegate("w"), wrong, "{{r1}}")
    assert (await Leader(Agent("boss", model=model), [echo("w")]).run("x")).text == "w(do it)"


async def test_hiring_is_not_offered_once_the_places_are_filled():
    model = ScriptedModel(call("hire", name="dba", instructions="Design."), "Ready.")
    await Leader(Agent("boss", model=model), hire=1).run("x")
    assert [tool.name for tool in model.requests[1].setup.tools] == ["delegate"]


async def test_a_long_result_says_how_to_end_and_that_hint_never_reaches_the_answer(echo):
    model = ScriptedModel(delegate("w", "long " * 200), lambda request: request.last.text.partition("\n")[2])
    assert (await Leader(Agent("boss", model=model), [echo("w")]).run("x")).text.endswith("long )")
    assert told(model)[0].endswith("call answer_with.)")


async def test_a_lead_keeps_a_tool_of_its_own_that_is_called_answer_with(echo):
    model = ScriptedModel(delegate("w"), call("answer_with", text="a"), lambda request: request.last.text)
    lead = Agent("boss", model=model, tools=[tool(lambda text: "mine", name="answer_with")])
    assert (await Leader(lead, [echo("w")]).run("x")).text == "mine"


async def test_a_lead_has_only_its_own_tools_in_a_later_turn(echo):
    model = ScriptedModel(delegate("w"), "{{r1}}", "{{r1}}")
    team = Leader(Agent("boss", model=model), [echo("w")])
    await team.run("again", after=await team.run("x"))
    assert [tool.name for tool in model.requests[-1].setup.tools] == ["delegate", "answer_with"]
