agents:
  librarian:
    instructions: Give up to three search words for the material that the report still lacks, in the task's language.
    output: [text]
    think_first: false
  assessor:
    instructions: >-
      Say in one sentence what the material lacks for this report. It is enough once it covers the market's size, its
      makers and its outlook. Sources that disagree are settled later.
    output: {missing: text, enough: boolean}
    think_first: false
  analyst: >-
    From the material alone, give the market's size and its makers in two sentences. After each fact, copy its source
    with the square brackets.
  forecaster: >-
    From the material alone, give the outlook in two sentences, with the market size that it starts from. After each
    fact, copy its source with the square brackets.
  arbiter: Trust a survey with a stated method over hearsay.
  writer: >-
    Write a report of under 100 words from the findings alone. Keep their citations and their marks of open points.
  checker:
    instructions: List the main statements of fact in the writer's draft, five at most, and hold each against the material.
    output:
      - statement: text
        source: text (the file that decides it, such as notes.txt, or nothing)
        verdict: [verified, unverified, contradicted]
    think_first: false

teams:
  report:
    graph:
      analyst:
      forecaster:
      findings: {reconcile: {arbiter: arbiter}, needs: [analyst, forecaster]}
      writer: [findings]
      checker: [writer]
      publish: {member: library.py:publish, select: [task, findings, writer, checker]}

team:
  name: industry_report
  max_steps: 15 # five searches, and the report
  state_machine:
    material: # The first search is for the task itself. Once one finds nothing new, the report is written.
      member: library.py:search
      needs: [librarian, material]
      by: found
      next: {more: assessor, same: report, nothing: librarian}
    assessor: {by: enough, next: {true: report, false: librarian}}
    librarian: {needs: [material, assessor], next: material}
    report: {needs: material}
