agents:
  analyst:
    instructions: You analyse projects for a weekly report.
    think_first: false
    max_attempts: 2
  writer:
    instructions: You write for a weekly report.
    think_first: false
    max_attempts: 2 # then code writes the sentence
  reviewer:
    instructions: >-
      The draft is one sentence of a weekly report: a conclusion from a note, or a next step against a risk.
      Approve it, unless it is wrong or invented.
    think_first: false

team:
  name: weekly_report
  description: Writes a Markdown report from projects' completion, change and risks, given as a table or in sentences
  weekly.py:WeeklyReport: [analyst, writer, reviewer]
