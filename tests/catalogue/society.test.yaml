flow: society
cases:
  - name: agents hear their neighbours' last words, remember their own, and go on in a later run
    turns:
      - send: {topic: "Tea?", agents: 2, ticks: 1, personas: [Be bold., Be shy.]}
        model: ["Gladly. Answer: yes", "Never. Answer: no"]
        expect: output.measures[0].value == 0.5 and requests[1].messages[0].text == 'Be shy.'
      - send: {topic: "Tea?", agents: 2, ticks: 1, topology: {1: [0]}, news: Tea is free.}
        model: ["Answer: yes", "Answer: Yes, then"]
        expect:
          - "'Never' not in prompts[0] and 'Gladly' in prompts[1] and 'Tea is free' in prompts[0]"
          - "'Never' in requests[1].messages[2].text"
          - "output.measures[1] == {'value': 1, 'label': 'yes', 'tick': 2}"
          - output.plot.count('█') == 60
