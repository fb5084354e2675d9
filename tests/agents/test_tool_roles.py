"""A source of tools may have a say in its agent's answer."""

from moot import Agent
from moot.ext import Rejected, Role, ToolSource
from moot.testing import ScriptedModel, call


class Quoted(Role):
    checks_answers = True

    def __init__(self, prices):
        self.prices = prices

    def on_result(self, arguments, result):
        self.prices = [*self.prices, int(result)]

    def check(self, answer, view):
        if answer not in self.prices:
            raise Rejected("Give a price that you looked up.")

    def to_keep(self):
        return {"prices": self.prices}


class Shop(ToolSource):
    async def tools(self, ctx):
        def price() -> int:
            return 42

        return [price]

    def role(self, ctx):
        return Quoted(ctx.kept.get("prices", []))


async def test_it_sends_an_answer_back_in_a_run_a_replay_and_a_later_turn():
    model = ScriptedModel(call("price"), {"value": 7}, {"value": 42}, {"value": 8}, {"value": 42})
    agent = Agent("buyer", tools=[Shop()], output=int, model=model)
    first = await agent.run("How much?", session="s")
    assert "looked up" in model.requests[2].last.text
    outputs = first.output, (await agent.replay(first.run_id)).output, (await agent.run("Again?", session="s")).output
    assert outputs == (42, 42, 42)
