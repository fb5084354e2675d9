"""Search over a folder: what is found, and how the index is kept."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from moot import Agent, InputError, Knowledge, MootError, Pipeline, load_team, team
from moot.testing import ScriptedModel, call

DOCUMENTS = {
    "电池.txt": "固态电池的制造成本预计在2028年降到每千瓦时600元。",
    "光伏.txt": "光伏组件的成本去年下降了两成。",
    "hr/leave.md": "# Leave\n\nEmployees get 25 days of paid holiday a year.",
    "hr/travel.md": "# Travel\n\nTrains are booked in second class. The café is closed in the US.",
}


def write(files, folder="docs"):
    for name, text in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")


@pytest.fixture
def knowledge():
    write(DOCUMENTS)
    return Knowledge("docs")


async def sources(knowledge, query, **options):
    return [each.source for each in await knowledge.search(query, **options)]


def pdf(*pages):
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    objects.append("<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>")
    for n, text in enumerate(pages):
        page = f"/MediaBox[0 0 600 800]/Resources<</Font<</F 3 0 R>>>>/Contents {5 + 2 * n} 0 R"
        stream = f"BT /F 12 Tf 50 700 Td ({text}) Tj ET"
        objects += [f"<</Type/Page/Parent 2 0 R{page}>>", f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream"]
    body = "".join(f"{n} 0 obj\n{each}\nendobj\n" for n, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode()


@pytest.mark.parametrize(
    ("query", "source"),
    [
        ("固态电池成本", "电池.txt"),
        ("光伏的成本降了多少？", "光伏.txt"),
        ("６００", "电池.txt"),
        ("瓦", "电池.txt"),
        ("How many holidays does an employee get?", "hr/leave.md"),
        ("CAFE", "hr/travel.md"),
        ("hr leave", "hr/leave.md"),
    ],
)
async def test_the_best_passage_comes_first(knowledge, query, source):
    best = (await knowledge.search(query))[0]
    assert (best.source, best.text, best.page) == (source, DOCUMENTS[source], None)


async def test_common_words_alone_are_no_match(knowledge):
    assert await knowledge.search("What is the weather in Oslo?") == []


async def test_the_limit_holds(knowledge):
    assert [len(await knowledge.search("成本", limit=n)) for n in (1, 10**30)] == [1, 2]


@pytest.mark.parametrize("syntax", ['"', "NOT", "NEAR(", "terms:", "*", "-", "^", "'; --", "\0", "\ud800", "{a}:", "̈"])
async def test_a_query_is_never_syntax(knowledge, syntax):
    assert await sources(knowledge, f"{syntax} holiday {syntax}") == ["hr/leave.md"]


@pytest.mark.parametrize("query", ["", " \n", '"*"', "？", "zz " * 100_000], ids=len)
async def test_a_query_without_a_known_word_finds_nothing(knowledge, query):
    assert await knowledge.search(query) == []


async def test_a_word_is_found_across_the_end_of_a_line():
    write({"a.txt": "新型固态电\n池已经量产。The manufac-\nturing began.", "b.txt": "池水很深，电费很贵。"})
    assert [(await sources(Knowledge("docs"), each))[0] for each in ("请问电池怎么样", "manufacturing")] == [
        "a.txt"
    ] * 2


async def test_a_passage_has_its_page(knowledge):
    Path("docs/report.pdf").write_bytes(pdf("Contents", "", "Revenue rose sharply"))
    [found] = await knowledge.search("revenue")
    assert (found.page, found.citation(), found.citation("zh")) == (3, "[report.pdf, p. 3]", "[report.pdf，第 3 页]")


async def test_a_long_document_is_cut_at_sentences_and_keeps_its_headings():
    rules = [f"Rule {n} says that form f{n} is needed." for n in range(300)]
    write({"a.md": "# Handbook\n\n## Pay\n\nMonthly.\n\n## Forms\n\n" + " ".join(rules)})
    [found] = await Knowledge("docs").search("f250")
    assert found.text.startswith("# Handbook\n## Forms\nRule ") and found.text.endswith("needed.")
    assert rules[250] in found.text and len(found.text) < 1400


@pytest.mark.parametrize(
    "shape",
    ["{} ", "{}\n", "{}\n\n", "# {}\n", "{},x\n", '"{}\n', "|{}|\n", "{}。", "{}中中中", "```\n# {}\n", '{},"a\nb"\n'],
)
async def test_no_text_is_lost_however_it_is_laid_out(shape):
    write({"a.txt": "Start\n" + "".join(shape.format(f"w{n} all") for n in range(600))})
    passages = await Knowledge("docs").search("all", limit=1000)
    assert len({word for each in passages for word in re.findall(r"w\d+", each.text)}) == 600
    assert max(len(each.text.encode()) for each in passages) < 2600


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("a.csv", "Item,Price,Note\n", 'item{0},{0},"one, two\nthree"\n'),
        ("a.csv", "单位：万元\n产品,收入,\n,去年,今年\n", "item{0},{0},5\n"),
        ("a.md", "# Prices\nIn euros:\n| Item | Price |\n|---|---|\n", "| item{0} | {0} |\n"),
    ],
)
async def test_a_tables_passages_keep_its_header_and_whole_rows(name, header, row):
    write({name: header + "".join(map(row.format, range(500)))})
    [found] = await Knowledge("docs").search("item400")
    assert found.text.startswith(header + row[:4].replace("{", "")) and row.format(400).strip() in found.text
    assert "item1," not in found.text and len(found.text) < 1400


async def test_each_sheet_of_a_workbook_keeps_its_own_header(knowledge):
    import openpyxl

    book = openpyxl.Workbook()
    for title, header in [("Stock", ["Part", "Count"]), ("Staff", ["Name", "Age"])]:
        sheet = book.create_sheet(title)
        for row in [header, *([f"{title}{n}", n] for n in range(400))]:
            sheet.append(row)
    book.save("docs/book.xlsx")
    [found] = await knowledge.search("Staff333")
    assert "Staff\nName,Age\n" in found.text and "Part" not in found.text


async def test_only_what_changed_is_read_again(knowledge):
    assert (await knowledge.refresh()).read == sorted(DOCUMENTS)
    assert (await Knowledge("docs").refresh()).read == []
    write({"光伏.txt": "风电", "new.txt": "New."})
    Path("docs/hr/leave.md").unlink()
    indexed = await Knowledge("docs").refresh()
    assert (indexed.read, indexed.removed) == (["new.txt", "光伏.txt"], ["hr/leave.md"])


@pytest.mark.parametrize("others", [0, 300])
async def test_a_search_sees_files_come_change_and_go(others):
    write({f"other/{n}.txt": "Filler." for n in range(others)} | {"a.txt": "Price 100"})
    knowledge, times = Knowledge("docs"), Path("docs/a.txt").stat()
    assert await sources(knowledge, "price") == ["a.txt"]
    write({"a.txt": "Price 200"})
    os.utime("docs/a.txt", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert [each.text for each in await knowledge.search("price")] == ["Price 200"]
    write({"other/b.txt": "Tax"})
    assert await sources(knowledge, "tax") == ["other/b.txt"]
    Path("docs/a.txt").unlink()
    assert await knowledge.search("price") == []


async def test_the_index_is_private_and_outside_the_folder(knowledge):
    before = sorted(Path("docs").rglob("*"))
    await knowledge.refresh()
    [index] = Path(".moot").glob("knowledge-*.db")
    assert (index.stat().st_mode & 0o777, index.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert Path(".moot/.gitignore").exists() and sorted(Path("docs").rglob("*")) == before


async def test_the_index_of_the_current_folder_goes_to_the_cache(knowledge, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir("docs")
    assert await sources(Knowledge("."), "holiday") == ["hr/leave.md"]
    assert not Path(".moot").exists() and [*tmp_path.glob("cache/moot/knowledge-*.db")]


@pytest.mark.parametrize("harm", [shutil.rmtree, lambda path: next(Path(path).glob("*.db")).write_bytes(b"x" * 9000)])
async def test_an_index_that_is_deleted_or_damaged_is_made_again(knowledge, harm):
    await knowledge.refresh()
    harm(".moot")
    assert await sources(knowledge, "holiday") == ["hr/leave.md"]


async def test_hidden_files_and_links_that_lead_out_are_not_read(knowledge):
    write({".env": "secret", ".git/config": "secret", "../outside/a.txt": "secret"})
    for name, target in {"file.txt": "../outside/a.txt", "folder": "../outside", "env.txt": ".env", "in": "hr"}.items():
        Path("docs", name).symlink_to(target)
    os.mkfifo("docs/pipe.txt")
    assert await sources(knowledge, "secret holiday") == ["hr/leave.md"]
    assert [*(await knowledge.refresh()).skipped] == ["env.txt", "file.txt", "folder", "pipe.txt"]


async def test_an_unreadable_file_is_named_and_skipped_until_it_is_mended(knowledge, caplog):
    Path("docs/broken.pdf").write_bytes(b"not a PDF")
    model = ScriptedModel(call("search_documents", query="holiday"), "25.")
    await Agent("a", tools=[knowledge], model=model).run("How many days?")
    assert "25 days" in model.requests[1].last.text and "broken.pdf" in model.requests[1].last.text
    assert "damaged" in (await knowledge.refresh()).skipped["broken.pdf"] and caplog.text.count("not searched") == 1
    Path("docs/broken.pdf").write_bytes(pdf("Mended"))
    assert (await sources(knowledge, "mended"), (await knowledge.refresh()).skipped) == (["broken.pdf"], {})


async def test_a_file_whose_name_is_not_unicode_is_found(knowledge):
    Path(os.fsdecode(b"docs/\xff.txt")).write_text("Odd.")
    assert await sources(knowledge, "odd") == ["\\xff.txt"]


async def test_a_folder_that_is_gone_is_an_error(knowledge):
    await knowledge.refresh()
    Path("docs").rename("moved")
    with pytest.raises(InputError, match="cannot list"):
        await knowledge.search("holiday")


async def test_several_folders_are_told_apart_by_name(knowledge):
    write({"leave.md": "Sick holiday."}, "wiki")
    assert sorted(await sources(Knowledge(["docs", "wiki"]), "holiday")) == ["docs/hr/leave.md", "wiki/leave.md"]


@pytest.mark.parametrize(
    ("folders", "options", "cause"),
    [
        ("nowhere", {}, "is not a folder"),
        ("", {}, "give a folder"),
        (None, {}, "give a folder"),
        ("docs", {"limit": 0}, "limit"),
        ("docs", {"index": "docs/index"}, "among the documents"),
        ("docs", {"embedding_model": "local"}, "no embeddings"),
        ("docs", {"embedding_model": ScriptedModel()}, "is a Model"),
    ],
)
def test_a_wrong_setting_is_named(knowledge, folders, options, cause):
    with pytest.raises(InputError, match=cause):
        Knowledge(folders, **options)


async def test_an_index_that_cannot_be_written_says_what_to_do(knowledge):
    Path("taken").touch()
    with pytest.raises(MootError, match="index="):
        await Knowledge("docs", index="taken").search("holiday")


REFRESH = "import asyncio, moot; print(len(asyncio.run(moot.Knowledge('docs').refresh()).read))"


@pytest.mark.slow
def test_processes_that_share_an_index_read_each_file_once():
    write({f"{n}.txt": f"Note n{n}." for n in range(1200)})
    processes = [subprocess.Popen([sys.executable, "-c", REFRESH], stdout=subprocess.PIPE) for _ in range(3)]
    assert sorted(int(each.communicate()[0]) for each in processes) == [0, 0, 1200]
    assert asyncio.run(sources(Knowledge("docs"), "n1199")) == ["1199.txt"]


async def test_indexing_goes_on_where_a_killed_process_left_it():
    write({"a.csv": "Part,Note\n" + f"x,{'y' * 1000}\n" * 2100, "b.txt": "Last."})
    die = "import os, sys; sys.addaudithook(lambda kind, on: kind == 'open' and 'b.txt' in str(on) and os._exit(9))"
    assert subprocess.run([sys.executable, "-c", f"{die}\n{REFRESH}"]).returncode == 9
    assert (await Knowledge("docs").refresh()).read == ["b.txt"]


async def test_files_are_read_off_the_event_loop_and_once_for_many_searches(knowledge, monkeypatch):
    readers, opened = [], Path.open

    def noting(path, *arguments, **options):
        readers.extend([threading.current_thread()] * (path.name == "leave.md"))
        return opened(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", noting)
    assert await asyncio.gather(*(sources(knowledge, "holiday") for _ in range(50))) == [["hr/leave.md"]] * 50
    assert len(readers) == 1 and readers != [threading.current_thread()]


async def test_a_cancelled_search_leaves_a_whole_index_to_the_next():
    write({f"{n}.txt": f"Note n{n}." for n in range(300)})
    knowledge = Knowledge("docs")
    first = asyncio.ensure_future(knowledge.search("note"))
    await asyncio.sleep(0)
    first.cancel()
    assert len(await knowledge.search("note", limit=999)) == 300


async def test_as_a_member_it_gives_the_passages_for_its_task(knowledge):
    model = ScriptedModel("600元[电池.txt]。")
    await Pipeline([Knowledge("docs", limit=1), Agent("写手", model=model)]).run("固态电池成本")
    assert "[电池.txt]\n固态电池的制造成本" in model.requests[0].last.text


async def test_a_team_functions_search_is_recorded(knowledge):
    @team
    async def ask(task: str) -> str:
        return (await knowledge.search(task))[0].text

    first = await ask.run("holiday")
    write({"hr/leave.md": "No holiday."})
    assert (await ask.replay(first.run_id)).text == DOCUMENTS["hr/leave.md"]


async def test_a_team_file_finds_the_folder_beside_itself():
    write(DOCUMENTS, "project/docs")
    Path("project/team.yaml").write_text(
        "agents: {a: {tools: [{knowledge: docs, limit: 1, name: find, description: Company rules.}]}}\nteam: a"
    )
    model = ScriptedModel(call("find", query="holiday trains"), "Done.")
    await load_team("project/team.yaml").member.run("Go.", model=model)
    assert "Company rules." in model.requests[0].tools[0].description and model.requests[1].last.text.count("[hr/") == 1


async def test_files_that_are_named_as_secrets_are_not_searched():
    secrets = ["credentials.json", "id_rsa", "prod.env", "server.pem"]
    write(dict.fromkeys([*secrets, "secrets/db.txt", "passwords.md"], "The password is made up."))
    knowledge = Knowledge("docs")
    assert [each.source for each in await knowledge.search("password")] == ["passwords.md"]
    assert {*(await knowledge.refresh()).skipped} == {*secrets, "secrets"}
