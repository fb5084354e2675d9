"""The time and memory that `read_table` takes for 100,000 rows: python benchmarks/tables.py"""

import csv
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

ROWS = 100_000
HEADER = ("id", "name", "amount", "count", "text")


def write(path, count):
    rows = ((f"{n:07}", f"客户{n}", n * 1.5, n % 97, f"Parcel {n} came late, and was torn.") for n in range(count))
    if path.suffix == ".xlsx":
        from openpyxl import Workbook

        sheet = (book := Workbook(write_only=True)).create_sheet()
        for row in (HEADER, *rows):
            sheet.append(row)
        book.save(path)
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows([HEADER, *rows])
        else:
            file.writelines(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in rows)


def peak():
    """In MB. `getrusage` would count the peak of the process that started this one."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(small, large):
    from moot import read_table

    read_table(small)  # loads the libraries
    before, start = peak(), time.process_time()
    table = read_table(large)
    read = time.process_time()
    assert sum(1 for _ in table) == ROWS
    again = time.process_time() - read
    print(f"| `{Path(large).suffix}` | {read - start:.1f} s | {again:.1f} s | {peak() - before:.0f} MB |")


if __name__ == "__main__" and sys.argv[1:]:
    measure(*sys.argv[1:])
elif __name__ == "__main__":
    with TemporaryDirectory() as folder:
        for suffix in (".csv", ".jsonl", ".xlsx"):
            paths = Path(folder, f"small{suffix}"), Path(folder, f"large{suffix}")
            for path, count in zip(paths, (2, ROWS), strict=True):
                write(path, count)
            subprocess.run([sys.executable, __file__, *paths], check=True)
