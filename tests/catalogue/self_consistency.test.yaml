flow: self_consistency
cases:
  - name: one number is one vote however it is written
    turns:
      - send: {question: "What is 30 * 40?"}
        model: ["Answer: 120", "Answer: $1,200", "Answer: 120", "Answer: 1200.00 in all", "Answer: 1200"]
        expect: output.answer == '$1,200'

  - name: marks win no vote, unless there is nothing else
    turns:
      - {send: {question: "?", samples: 3}, model: ['"', '"', "Answer: tea"], expect: output.answer == 'tea'}
      - {send: {question: "?", samples: 1}, model: ['"'], expect: output.answers | length == 1}
