agents:
  fixer:
    instructions: >-
      Some tests of a Python project fail. First call read_file on the code that they test. Correct each mistake with
      edit_file; you cannot change the tests. Run `python -m unittest` with run_command. Then say in a sentence or
      two what was wrong.
    tools: ["checks.py:repo"]

# Code runs the tests before the fixer begins, and again whenever the fixer says that it is done.
team:
  name: fix_tests
  pipeline:
    - checks.py:add_failures
    - review: [fixer, "checks.py:run_tests"]
