flow: debate
cases:
  - name: debaters read each other, and the last round's majority wins
    turns:
      - send: {topic: "2 + 2?"}
        model:
          agent1: ["first Answer: 5", "**Answer:** Four."]
          agent2: ["second Answer: 5", "Answer: 5? No.\nAnswer: four"]
          agent3: ["third Answer: 4", "Answer: 5"]
        output: {verdict: "2 of 3 agents agree: four", answer: four, votes_by_round: [["5", "5", "4"], [four, four, "5"]]}
        expect: "'first' not in prompts[3] and 'second' in prompts[3] and 'third' in prompts[3]"

  - name: votes that mean the same agree, and marks are no vote
    turns:
      - send: {topic: "How much?", agents: 5, rounds: 1}
        model: ["Answer: $18", 'Answer: "', "Answer: 18 dollars", 'Answer: "', "So 9 * 2 = 18."]
        expect: output.answer == '$18' and output.votes_by_round == [['18', none, '18', none, '18']]

  - name: a panel on a star hears only its centre, and stops once all agree
    turns:
      - send: {topic: "Which?", panel: [{persona: Be bold.}, {}, {}], topology: star, rounds: 9, until: consensus}
        model:
          agent1: ["hub Answer: a", "Answer: a"]
          agent2: ["left Answer: b", "Answer: A"]
          agent3: ["rim Answer: c", "Answer: (a)"]
        expect:
          - output.votes_by_round | length == 2
          - "'hub' in prompts[4] and 'rim' not in prompts[4]"
          - requests[0].messages[0].text == 'Be bold.' and requests[1].messages | length == 1

  - name: agents who cast no vote have no consensus, so a judge decides
    turns:
      - send: {topic: "Cats or dogs?", agents: 1, until: consensus}
        model: [Cats purr., Cats nap., "Both have a point. "]
        expect: output.answer == 'Both have a point.' and 'Cats nap.' in prompts[2]

  - name: a judge can be asked for although all agree
    turns:
      - send: {topic: "?", agents: 1, rounds: 1, decide: judge}
        model: ["Answer: a", "No. Answer: b"]
        expect: output.answer == 'b'

  - name: a judge whom the order sways leaves the commonest vote standing
    turns:
      - send: &both {topic: "?", rounds: 1, decide: judge, both_orders: true}
        model: {panel: &votes ["Answer: tea", "Answer: milk", "Answer: milk"], judges: ["Answer: tea", "Answer: rum"]}
        expect:
          - output.answer == 'milk' and 'swayed' in output.verdict
          - prompts[3].find('tea') < prompts[3].find('milk') and prompts[4].find('tea') > prompts[4].find('milk')
      - send: *both
        model: {panel: *votes, judges: ["Answer: tea", "Answer: Tea."]}
        expect: output.answer == 'tea'
