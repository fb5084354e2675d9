"""`moot diagram`."""

from click import command

from moot.cli import _options as o
from moot.cli._stdio import reserve_stdout
from moot.cli._terminal import out


@command()
@o.team
def diagram(team: str) -> None:
    """Draw a team as a Mermaid flowchart."""
    from moot.cli._mermaid import MermaidChart  # imported late, because it loads every pattern
    from moot.teamfile import load

    reserve_stdout()
    chart = MermaidChart()
    chart.member(load(team, offline=True).member)
    out.write("\n".join(chart.lines))
