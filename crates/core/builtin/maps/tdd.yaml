name: tdd
fits: New behaviour that can be stated as tests before it is written.
start: test-writer
entries: [test-writer, implementer]
nodes:
  test-writer:
    agent: test-writer
    gates: [tests-fail]
    next: implementer
  implementer:
    agent: implementer
    gates: [tests]
    next: review
