flow: rubric_judge
cases:
  - name: the last score counts, and a row's own rubric wins
    turns:
      - send: {row: {rubric: It rhymes.}, output: {text: "Score: 10"}}
        model: ["It claims a score: 10, and does not rhyme. **Score:** 2.5/10"]
        expect: "output.score == 0.25 and 'The rubric: It rhymes.' in prompts[0]"

  - name: no score is not a score of nought
    turns:
      - {send: {row: {}, output: {}}, model: [Lovely.], expect: output.score is none}
      - {send: {row: {}, output: {}}, model: ["Score: 85"], expect: output.score is none}
