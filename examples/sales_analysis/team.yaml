agents:
  analyst:
    instructions: >-
      Answer the question about the attached sales workbook. Work out every figure by writing a Python program that
      reads the workbook's text, in which each sheet is CSV under a line that starts with ##. Draw a bar chart by
      writing SVG to chart.svg. Then report the figures in a few sentences, in the language of the question.
    tools:
      - sandbox: monty

team: analyst
