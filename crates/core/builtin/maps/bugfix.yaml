name: bugfix
fits: A defect that should be understood and reproduced by a test before it is fixed.
start: diagnostician
entries: [test-writer, implementer]
nodes:
  diagnostician:
    agent: diagnostician
    files: []
    next: test-writer
  test-writer:
    agent: test-writer
    gates: [tests-fail]
    next: implementer
  implementer:
    agent: implementer
    gates: [tests]
    next: review
