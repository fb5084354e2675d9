import csv
import json
from pathlib import Path

import pytest

from moot import Agent, run_each
from moot.testing import ScriptedModel


class Desk:
    """A table of tickets, and a model that shouts each ticket's text unless `answer` says otherwise."""

    def __init__(self):
        self.agent = Agent("clerk", "Shout.")
        self.asked = []
        self.answer = lambda row: row["text"].upper()
        self.model = self.new_model()

    def new_model(self, **options):
        return ScriptedModel(self._reply, **{"retries": 0} | options)

    def _reply(self, request):
        self.asked.append(row := json.loads(request.messages[1]["content"].rpartition("\n")[2].removeprefix("user: ")))
        return self.answer(row)

    def write(self, texts, path="in.csv"):
        """That many tickets, or one for each text."""
        texts = [f"t{number}" for number in range(1, texts + 1)] if isinstance(texts, int) else texts
        with Path(path).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["text"], *([text] for text in texts)])

    def run(self, member=None, table="in.csv", out="out.csv", **options):
        self.asked = []
        return run_each(member or self.agent, table, out, **{"model": self.model} | options)

    def texts_asked(self):
        return sorted(row["text"] for row in self.asked)

    def rows(self, path="out.csv"):
        with Path(path).open(newline="", encoding="utf-8-sig") as file:
            return [*csv.DictReader(file)]

    def column(self, name):
        return [row[name] for row in self.rows()]


@pytest.fixture
def desk(apart):
    return Desk()
