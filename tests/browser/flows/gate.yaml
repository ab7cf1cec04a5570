description: Has an arrow past its middle step, which is never taken.
kind: graph
start: first
nodes:
  first:
    kind: fixed_reply
    output: { skip: false }
    next:
      - { if: skip, to: last }
      - { to: middle }
  middle: { kind: fixed_reply, output: {}, next: last }
  last: { kind: fixed_reply, output: {} }
