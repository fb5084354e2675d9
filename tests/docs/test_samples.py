"""Every code block of the manual is run. One of a kind that `reader.py` does not know fails."""

from contextlib import ExitStack
from urllib.error import HTTPError

import pytest
from docs.pages import PAGES, Block, blocks
from docs.reader import Reader

from docs import obliging
from moot.testing import MockService


@pytest.fixture
def reader(apart, request):
    with ExitStack() as stack:
        yield Reader(stack, stack.enter_context(MockService(obliging.reply)), request.getfixturevalue)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_the_samples_run(page, reader):
    reader.follow(blocks(page))


@pytest.mark.parametrize(
    ("language", "text", "cause"),
    [
        ("python", "from moot import Nothing", "ImportError"),
        ("python", "def test_it():\n    assert 1 > 2, 'untrue'", "untrue"),
        ("python", "from moot import *\nteam = Loop(writer, until=said('NEVER'))", "team is stopped"),
        ("yaml", "team: {pipeline: [writer, nobody]}", "nobody"),
        ("sh", "moot run team.yaml task --nothing", "--nothing"),
        ("sh", "pip install '.[nothing]'", "no such extra"),
        ("sh", "python nothing.py", "FileNotFoundError"),
        ("sh", "pytest tools.py", "no tests ran"),
        ("sh", "cat nothing.txt", "no such file"),
        ("sh", "make", "no test for the command"),
        ("", "moot runs", "no test for ''"),
    ],
)
def test_a_wrong_sample_fails(language, text, cause, reader):
    with pytest.raises(AssertionError, match=cause):
        reader.follow([Block("page.md", 1, language, text)])


def test_a_request_that_the_server_refuses_fails(reader):
    with pytest.raises(HTTPError, match="401") as refusal:
        reader.follow([Block("page.md", 1, "sh", "moot serve team.yaml\ncurl http://127.0.0.1:8765/api/teams")])
    refusal.value.close()


def test_a_vendors_model_and_the_local_one_are_the_mock(reader):
    names = ["dashscope:qwen3.7-plus", "anthropic:claude", "openai:gpt", "local"]
    reader.follow([Block("page.md", 1, "sh", f"moot run team.yaml task --model {name}") for name in names])
    assert {request["model"] for request in reader.service.requests} == {"qwen3.7-plus", "claude", "gpt", "local"}
