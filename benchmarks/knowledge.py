"""Search over documents: how often moot's `Knowledge` and bm25s find the right paragraph, and what that costs.

--data is a folder with xquad_en.jsonl and xquad_zh.jsonl. Each line is one paragraph of XQuAD
(github.com/google-deepmind/xquad, CC BY-SA 4.0), as {"text": ..., "questions": [{"question": ...}]}.

recall  Each paragraph is a file. A question counts if its paragraph is among the first five results.
speed   Each file is five sentences, drawn at random from all the paragraphs. Indexing starts from the files and ends
        with an index on disk. The first 200 questions are then asked one at a time.

bm25s has English stop words and PyStemmer, or jieba for Chinese. Each trial is a new process, and the contestants take
turns. Times are CPU time on all threads, without imports and without loading jieba's dictionary. moot's searches
include its checks for changed files. The exit status is 1 if moot finds fewer paragraphs than bm25s.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import re
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import process_time

from benchmarks.environments import prepare, python
from benchmarks.report import table
from benchmarks.trials import SCRATCH, execute, machine

CONTESTANTS, LANGUAGES = ["moot", "bm25s"], ["en", "zh"]
TOP, SENTENCES, QUERIES = 5, 5, 200


def with_moot(folder, index, language, questions):
    from moot import Knowledge, read_file

    read_file(next(folder.iterdir()))  # it imports what reads a file

    async def work():
        began = process_time()
        await (knowledge := Knowledge(folder, index=index)).refresh()
        indexed = process_time()
        found = [[each.source for each in await knowledge.search(question, limit=TOP)] for question in questions]
        searched = process_time()
        with next(folder.iterdir()).open("a") as file:
            file.write(" ")
        assert len((await Knowledge(folder, index=index).refresh()).read) == 1
        return found, indexed - began, searched - indexed, process_time() - searched

    return asyncio.run(work())


def with_bm25s(folder, index, language, questions):
    import bm25s
    import jieba
    import Stemmer

    stemmer = Stemmer.Stemmer("english")
    if language == "zh":
        jieba.initialize()

    def words(texts):
        if language == "zh":
            return [[word for word in jieba.lcut(text.lower()) if re.search(r"\w", word)] for text in texts]
        return bm25s.tokenize(texts, stopwords="en", stemmer=stemmer, return_ids=len(texts) > 1, show_progress=False)

    began, paths, retriever = process_time(), sorted(folder.iterdir()), bm25s.BM25()
    retriever.index(words([path.read_text("utf-8") for path in paths]), show_progress=False)
    retriever.save(index, show_progress=False)
    indexed = process_time()
    best = [retriever.retrieve(words([each]), k=TOP, show_progress=False).documents[0] for each in questions]
    searched = process_time()
    # It cannot change one document of an index, so that costs as much as the first time.
    return (
        [[paths[number].name for number in each] for each in best],
        indexed - began,
        searched - indexed,
        indexed - began,
    )


def contest(contestant, folder, language):
    """In the contestant's own process."""
    questions = json.loads(Path(folder, "questions.json").read_text("utf-8"))
    with tempfile.TemporaryDirectory(dir=folder) as index:
        work = {"moot": with_moot, "bm25s": with_bm25s}[contestant]
        found, indexing, searching, updating = work(Path(folder, "documents"), index, language, questions)
        size = sum(path.stat().st_size for path in Path(index).iterdir())
    figures = {"index": indexing, "query": 1000 * searching / len(questions), "update": updating, "mb": size / 1e6}
    print(json.dumps(figures | {"found": found}))


def trials(language, texts, questions, repeats):
    """Each contestant's figures, for each repeat."""
    SCRATCH.mkdir(exist_ok=True)
    results = {contestant: [] for contestant in CONTESTANTS}
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        Path(folder, "questions.json").write_text(json.dumps(questions), "utf-8")
        Path(folder, "documents").mkdir()
        for number, text in enumerate(texts):
            Path(folder, "documents", file_name(number)).write_text(text, "utf-8")
        for _, contestant in itertools.product(range(repeats), CONTESTANTS):
            print(f"{language}, {len(texts):,} documents: {contestant}", file=sys.stderr)
            code = "import sys; from benchmarks.knowledge import contest; contest(*sys.argv[1:])"
            settings = {"PATH": os.defpath, "HOME": folder, "TMPDIR": folder, "OPENBLAS_NUM_THREADS": "1"}
            output = execute([python(contestant), "-c", code, contestant, folder, language], settings)
            results[contestant].append(json.loads(output.splitlines()[-1]))
    return results


def file_name(number):
    return f"d{number}.txt"


def recall(paragraphs):
    """Prints a table, and gives each contestant's count over both languages."""
    rows, totals = [], dict.fromkeys(CONTESTANTS, 0)
    for language, own in paragraphs.items():
        asked = [(each["question"], file_name(n)) for n, paragraph in enumerate(own) for each in paragraph["questions"]]
        results = trials(language, [each["text"] for each in own], [question for question, _ in asked], 1)
        for contestant, [figures] in results.items():
            pairs = [*zip(asked, figures["found"], strict=True)]
            first, top = (sum(right in found[:most] for (_, right), found in pairs) for most in (1, TOP))
            totals[contestant] += top
            rows.append(
                [language, contestant, f"{top} of {len(asked)}, {top / len(asked):.1%}", f"{first / len(asked):.1%}"]
            )
    print(table(["Language", "Contestant", "In the top five", "First"], rows), end="\n\n", flush=True)
    return totals


def speed(paragraphs, sizes, repeats):
    rows = []
    for (language, own), size in itertools.product(paragraphs.items(), sizes):
        sentences = [
            each for paragraph in own for each in re.split(r"(?<=[。！？])|(?<=[.!?] )", paragraph["text"]) if each
        ]
        draw = random.Random(size)
        texts = [" ".join(map(str.strip, draw.sample(sentences, SENTENCES))) for _ in range(size)]
        questions = [each["question"] for paragraph in own for each in paragraph["questions"]][:QUERIES]
        for contestant, runs in trials(language, texts, questions, repeats).items():
            figures = [f"{median(run[key] for run in runs):.2f}" for key in ("index", "update", "query", "mb")]
            rows.append([language, f"{size:,}", contestant, *figures])
    print(f"Median of {repeats}. {machine()}.\n")
    print(
        table(["Language", "Documents", "Contestant", "Index, s", "After one edit, s", "Query, ms", "Index, MB"], rows)
    )


def main():
    parser = argparse.ArgumentParser(
        "scripts/bench knowledge", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--sizes", type=int, nargs="*", default=[1000, 10_000], metavar="N", help="default: 1000 10000")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="default: 3")
    arguments = parser.parse_args()
    if arguments.repeats < 1 or min(arguments.sizes, default=TOP) < TOP:
        parser.error(f"--repeats must be at least 1, and each of --sizes at least {TOP}")
    paragraphs = {}
    for language in LANGUAGES:
        if not (path := arguments.data / f"xquad_{language}.jsonl").is_file():
            parser.error(f"there is no {path}")
        paragraphs[language] = [json.loads(line) for line in path.read_text("utf-8").split("\n") if line.strip()]
    prepare(CONTESTANTS)
    found = recall(paragraphs)
    if arguments.sizes:
        speed(paragraphs, arguments.sizes, arguments.repeats)
    return 1 if found["moot"] < found["bm25s"] else 0


if __name__ == "__main__":
    sys.exit(main())
