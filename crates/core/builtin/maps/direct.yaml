name: direct
fits: A clear, contained change that one agent can make in one go.
start: implementer
entries: [implementer]
nodes:
  implementer:
    agent: implementer
    next: review
