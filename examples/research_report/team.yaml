# The researcher is in team.py, beside the code that checks its figures against the same documents.
team: team.py:research_report
