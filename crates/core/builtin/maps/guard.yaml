name: guard
fits: Behaviour that already works and needs tests to pin it.
start: test-writer
entries: [test-writer]
nodes:
  test-writer:
    agent: test-writer
    files:
      - "**/{test,tests,__tests__,spec,testdata}/**"
      - "**/{test_*,*_test.*,*.test.*,*.spec.*,tests.rs}"
    gates: [tests]
    next: change-auditor
  change-auditor:
    agent: change-auditor
    files: []
    next: {pass: review, fail: needs-orchestrator}
