import asyncio
import json
import ssl
from contextlib import suppress
from pathlib import Path

import aiohttp
import hpack
import pytest
import servers
import trustme

from moot import Agent, Journal, MootError
from moot.cluster import Worker
from moot.testing import Fault, ScriptedModel


def workflow(cluster, run_id):
    return "--workflow-id", cluster.in_temporal(run_id)


async def history(temporal, *which):
    await asyncio.to_thread(temporal.cli, "workflow", "result", *which)
    return await asyncio.to_thread(temporal.cli, "workflow", "show", "-o", "json", *which)


async def test_a_run_is_one_workflow_whose_history_holds_nothing_that_was_said(cluster, temporal):
    agent = Agent("a")
    async with Worker(agent, model=ScriptedModel("密" * 1_000_000)):
        assert len((await agent.run("secret", id="big")).text) == 1_000_000
        shown = await history(temporal, *workflow(cluster, "big"))
    kinds = [event["eventType"] for event in json.loads(shown)["events"]]
    assert (kinds.count("EVENT_TYPE_ACTIVITY_TASK_COMPLETED"), len(shown) < 20_000) == (1, True)


@pytest.mark.slow
async def test_cancelling_the_workflow_cancels_the_run(cluster, temporal):
    cluster.workers("talk", "w")
    cluster.reply = lambda request: Fault("silent")
    run = cluster.team("talk").run("x", id="doomed")
    await cluster.until(lambda: cluster.service.calls)
    await asyncio.to_thread(temporal.cli, "workflow", "cancel", *workflow(cluster, "doomed"))
    assert (await run).reason == "cancelled"


@pytest.mark.slow
async def test_while_temporal_is_down_no_run_starts_or_is_taken_over_and_then_they_go_on(cluster, temporal):
    [doomed] = cluster.workers("job", "doomed")
    team, cluster.reply = cluster.team("job"), lambda request: Fault("silent")
    orphan = team.run("orphan")
    await cluster.until(lambda: cluster.service.calls)
    cluster.workers("job", "spare")
    cluster.reply = lambda request: request.last.text
    await asyncio.to_thread(temporal.stop)
    try:
        doomed.kill()
        fresh = team.run("fresh")
        await asyncio.sleep(4)
        assert (cluster.service.calls, [run.status for run in Journal().list()].count("done")) == (1, 0)
        assert len(Journal().list()) == 2
    finally:
        await asyncio.to_thread(temporal.start)
    assert [result.status for result in await asyncio.gather(orphan, fresh)] == ["done", "done"]
    assert (cluster.service.calls, len(cluster.lines("sent"))) == (9, 2)


@pytest.mark.parametrize("has_workflow", [True, False])
async def test_a_damaged_record_fails_its_run_and_ends_its_workflow(cluster, postgres, temporal, has_workflow):
    agent, model = Agent("damaged"), ScriptedModel("never")
    await agent.run("x", id=(run_id := f"damaged-{has_workflow}")).detach()
    if not has_workflow:
        await asyncio.to_thread(temporal.cli, "workflow", "terminate", *workflow(cluster, run_id))
    postgres.sql("UPDATE moot.entries SET crc = crc + 1")
    async with Worker(agent, model=model):
        await cluster.until(lambda: Journal().list()[0].status == "failed", 20)
        if has_workflow:
            assert "failed" in await asyncio.to_thread(temporal.cli, "workflow", "result", *workflow(cluster, run_id))
    assert "damaged" in Journal().list()[0].reason.replace(run_id, "")


@pytest.mark.slow
async def test_a_server_holds_a_session_through_the_workers(cluster, temporal):
    team = f"{Path(__file__).with_name('crew.py')}:default"
    server = cluster.command(
        "serve", team, "--port", "0", "--temporal", temporal.address, MOOT_TOKEN="t", MOOT_TEMPORAL=""
    )
    url = server.stderr.readline().split()[-1].partition("#")[0]
    model = ScriptedModel(lambda request: " ".join(m["content"] for m in request.messages if m["role"] == "user"))
    async with (
        Worker(team, model=model),
        aiohttp.ClientSession(url, headers={"authorization": "Bearer t"}) as http,
    ):
        for text in ("one", "two"):
            turn = {"team": "default", "task": text, "session": "s", "id": text}
            async with http.post("api/runs", json=turn) as response:
                assert response.status == 202
        async with asyncio.timeout(20):
            answers = []
            while len(answers) < 2:
                async with http.get("api/sessions/s") as response:
                    answers = [turn["answer"] for turn in (await response.json())["turns"] if turn["status"] == "done"]
                await asyncio.sleep(0.005)
    assert answers == ["one", "one two"]


class Gateway:
    """Ends TLS in front of the development server, demands a client's certificate, and notes each request's key."""

    def __init__(self, temporal, monkeypatch):
        self.port, self.keys, self.links = temporal.port, set(), set()
        authority, self.context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("temporal.test").configure_cert(self.context)
        authority.configure_trust(self.context)
        self.context.verify_mode = ssl.CERT_REQUIRED
        self.context.set_alpn_protocols(["h2"])
        client = authority.issue_cert("worker.test")
        files = {"SERVER_CA_CERT": authority.cert_pem, "CLIENT_CERT": client.cert_chain_pems[0]}
        for name, pem in (files | {"CLIENT_KEY": client.private_key_pem}).items():
            pem.write_to_path(name)
            monkeypatch.setenv(f"TEMPORAL_TLS_{name}_PATH", name)
        monkeypatch.setenv("TEMPORAL_TLS_SERVER_NAME", "temporal.test")

    async def link(self, reader, writer):
        inner_reader, inner = await asyncio.open_connection("127.0.0.1", self.port)
        self.links |= {writer, inner}

        async def back():
            with suppress(OSError):
                while data := await inner_reader.read(65536):
                    writer.write(data)

        returning, headers = asyncio.create_task(back()), hpack.Decoder()
        with suppress(asyncio.IncompleteReadError, OSError):
            inner.write(await reader.readexactly(24))
            while head := await reader.readexactly(9):
                inner.write(head + (body := await reader.readexactly(int.from_bytes(head[:3]))))
                if head[3] == 1:
                    self.keys.add(dict(headers.decode(body)).get("authorization"))
        returning.cancel()


async def test_tls_an_api_key_and_a_namespace_are_used(cluster, temporal, monkeypatch):
    gateway, agent = Gateway(temporal, monkeypatch), Agent("a")
    monkeypatch.setenv("TEMPORAL_API_KEY", "the-key")
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "other")
    server = await asyncio.start_server(gateway.link, "127.0.0.1", port := servers.free_port(), ssl=gateway.context)
    monkeypatch.setenv("MOOT_TEMPORAL", f"127.0.0.1:{port}")
    try:
        async with Worker(agent, model=ScriptedModel("hello")):
            assert (await agent.run("x", id="secure")).text == "hello"
            assert "ACTIVITY_TASK_COMPLETED" in await history(temporal, *workflow(cluster, "secure"), "-n", "other")
        assert gateway.keys == {"Bearer the-key"}
        monkeypatch.delenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH")
        with pytest.raises(MootError, match=r"(?i)cannot use Temporal.*certificate") as caught:
            await agent.run("x")
        assert "the-key" not in str(caught.value)
    finally:
        server.close()
        for link in gateway.links:
            link.transport.abort()
        await asyncio.sleep(0.05)


async def test_a_wrong_address_or_namespace_is_named_and_leaves_no_run(cluster, monkeypatch):
    with pytest.raises(MootError, match=r"cannot use Temporal at 127\.0\.0\.1"):
        await Agent("a").run("x", temporal=f"127.0.0.1:{servers.free_port()}")
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "nowhere")
    with pytest.raises(MootError, match="nowhere is not found"):
        await Agent("a").run("x")
    assert Journal().list() == []
