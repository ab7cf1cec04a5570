description: Runs code, once a person has agreed.
kind: agent
tools:
  - name: python
    approve: true
    kind: fixed_reply
    input: { code: string, seconds: { type: integer, default: 5 } }
    output: { text: "ran {{ code }}" }
