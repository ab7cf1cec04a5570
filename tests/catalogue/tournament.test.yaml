flow: tournament
cases:
  - name: a pair meets on both sides, so a judge who always favours the first speaker rates them alike
    turns:
      - send: &pair {topic: Tea is best., players: [{name: ann, persona: Be brief.}, {name: bob}]}
        model: {floor: &speeches [one, two, three, four], judge: ["Answer: A", "Answer: Speaker A"]}
        expect:
          - output.games | map(attribute='first') | list == ['ann', 'bob']
          - output.ratings | map(attribute='rating') | list == [1000, 1000]
      - send: *pair
        model: {floor: *speeches, judge: ["Answer: B", "I cannot tell."]}
        expect: output.ratings[0].name == 'bob' and output.ratings[0].points == 1.5 and output.ratings[0].low < 1000

  - name: two players of one name are refused before any plays
    turns:
      - send: {topic: Tea is best., players: [{name: ann}, {name: ann}]}
        expect: error.code == 'invalid_input' and prompts == []
