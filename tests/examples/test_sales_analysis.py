from pathlib import Path
from xml.etree import ElementTree

from moot.testing import call

CODE = """
import csv
sheets = open('/sandbox/input/sales.xlsx.txt').read().split('## ')[1:]
before, after = [{row[0]: float(row[1]) for row in csv.reader(each.strip().splitlines()[2:])} for each in sheets]
bars = ''
for n, region in enumerate(after):
    growth = round((after[region] / before[region] - 1) * 100)
    print(region, growth)
    bars += f'<rect x="{50 + min(growth, 0)}" y="{n * 20}" width="{abs(growth)}" height="15"/>'
with open('chart.svg', 'w') as file:
    file.write(f'<svg xmlns="http://www.w3.org/2000/svg">{bars}</svg>')
"""


def test_it_computes_growth_from_the_workbook_and_saves_a_chart(example):
    team = example("sales_analysis", analyst=[call("run_python", code=CODE), "华南 grew fastest."])
    done = team.run()
    assert "/sandbox/input/sales.xlsx.txt" in team.service.requests[0]["tools"][0]["function"]["description"]
    assert team.heard["analyst"][1] == "华东 10\n华南 25\n华北 -5\nFiles written: chart.svg"
    (chart,) = Path().glob(".moot/work/*/chart.svg")
    assert [bar.get("width") for bar in ElementTree.parse(chart).getroot()] == ["10", "25", "5"]
    assert done.stdout.strip() == "华南 grew fastest." and str(chart) in done.stderr
