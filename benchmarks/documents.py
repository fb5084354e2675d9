"""Time each reader of documents on a large file that is made here: python benchmarks/documents.py"""

import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from files.making import docx, drawn, paragraph, pdf, pptx, run, saved, shape, slide

SENTENCE = "Sales of green tea rose by 12% in the north, to 1,200 tonnes."
#: Linux's count of peak memory starts again in a new program, while that of getrusage does not.
READ = """
import re, sys, time, moot
start = time.process_time()
size = len(moot.read_file(sys.argv[1]).text)
peak = int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
print(f"{size / 1e6:.1f} million | {time.process_time() - start:.1f} s | {peak >> 10} MB")
"""


def word() -> Path:
    formatted = run(SENTENCE, '<w:rFonts w:ascii="Calibri"/><w:sz w:val="22"/><w:lang w:val="en-GB"/>')
    row = f"<w:tr>{f'<w:tc>{paragraph(str(1200))}</w:tc>' * 5}</w:tr>"
    return docx((paragraph(formatted * 4) * 10 + f"<w:tbl>{row * 5}</w:tbl>") * 1000)


def pages() -> Path:
    lines = [f"BT /F 10 Tf 50 {780 - 12 * line} Td ({SENTENCE}) Tj ET" for line in range(40)]
    lines += [f"BT /F 10 Tf {50 + 90 * x} {250 - 20 * y} Td (1,200) Tj ET" for y in range(10) for x in range(5)]
    return pdf(*["\n".join(lines)] * 1000)


def web_page() -> Path:
    part = (
        f"<div><p>{SENTENCE} <a href='/a'>More</a></p></div>" * 10 + f"<table>{('<tr>' + '<td>1200' * 5) * 5}</table>"
    )
    return saved("a.html", "<meta charset=utf-8>" + part * 5000)


FILES = {
    "Word: 10,000 paragraphs and 1,000 tables": word,
    "PowerPoint: 1,000 slides": lambda: pptx(*[slide(shape(drawn(SENTENCE) * 3) * 5)] * 1000),
    "PDF: 1,000 pages, each with a table": pages,
    "HTML: 50,000 paragraphs and 5,000 tables": web_page,
}

if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        for name, make in FILES.items():
            print(f"| {name} | {subprocess.check_output([sys.executable, '-c', READ, make()], text=True).strip()} |")
