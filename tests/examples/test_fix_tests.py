import os
import shutil
from pathlib import Path

import pytest

from moot.testing import call

pytestmark = pytest.mark.skipif(not (shutil.which("bwrap") or os.environ.get("CI")), reason="it needs bubblewrap")
TIMES = call("edit_file", path="invoice.py", old="price + quantity", new="price * quantity")
FROM = call("edit_file", path="invoice.py", old="subtotal >", new="subtotal >=")
TEST = call("run_command", command="python -m unittest")


def test_the_work_is_sent_back_until_the_tests_pass(example):
    team = example("fix_tests", fixer=[[TIMES, TEST], "All fixed.", [FROM, TEST], "Two operators were wrong."])
    assert team.run().stdout.strip() == "Two operators were wrong."
    first, tested, sent_back, tested_again = team.heard["fixer"]
    assert "failures=3" in first and "failures=1" in tested and "free_from_exactly_fifty" in sent_back
    assert tested_again.endswith("OK\n[exit status 0]")
    assert sorted(each.name for each in Path("repo").iterdir()) == ["invoice.py", "order.csv", "tests.py"]


def test_neither_a_claim_nor_a_way_around_the_tests_counts(example):
    empty = call("run_command", command="echo > tests.py; echo 'print(\"\\nOK\")' > unittest.py")
    leave = call("write_file", path="invoice.py", text="import os\nos._exit(0)\n")
    team = example("fix_tests", fixer=["They pass.", empty, "They pass now.", leave, "They really do."])
    assert "approved none of 3" in team.run(status=3).stderr
    assert "InvoiceTest" in Path("repo/tests.py").read_text()
