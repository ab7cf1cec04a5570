description: Agents answer, read each other and revise. A majority decides or, failing that, a judge.
category: reasoning
kind: sequential
input:
  topic: {type: string, description: The question to debate.}
  agents: {type: integer, minimum: 1, maximum: 100, default: 3, description: How many agents take part.}
  rounds: {type: integer, minimum: 1, maximum: 100, default: 2, description: How often each agent speaks at most.}
  panel:
    type: array
    maxItems: 100
    items: {type: object, properties: {model: {type: string}, persona: {type: string}}, additionalProperties: false}
    default: []
    description: "In place of `agents`, a {model, persona} for each."
  topology: {type: [string, object], default: all, description: "Who hears whom: all, ring, star, or as {agent1: [agent2]}."}
  until: {enum: [rounds, consensus], default: rounds, description: "With `consensus`, it ends once all agree."}
  decide: {enum: [vote, judge], default: vote, description: "With `judge`, the judge decides even where most agree."}
  judge_model: {type: string, default: null, description: The judge's model.}
  both_orders: {type: boolean, default: false, description: Whether the judge also reads the statements in reverse.}
  max_tokens: {type: integer, minimum: 1, default: null, description: The length of each reply at most.}

steps:
  - name: seats
    kind: fixed_reply
    output: {agents: "{{ panel | length or agents }}"}

  - name: panel
    kind: group
    over: range(1, agents + 1)
    as: number
    turns: together
    topology: "{{ topology }}"
    max_rounds: "{{ rounds }}"
    until: >-
      until == 'consensus' and transcript[-1].vote is not none
      and transcript[-agents:] | map(attribute='vote') | unique | list | length == 1
    flow:
      name: "agent{{ number }}"
      kind: chat
      model: "{{ panel[number - 1].model | default(none) if panel else none }}"
      system: "{{ panel[number - 1].persona | default('') if panel else '' }}"
      history: run
      params: {max_tokens: "{{ max_tokens }}"}
      prompt: |-
        {{ topic }}

        Explain your reasoning in two or three sentences. Only after that, end with "Answer:" and a few words.
      followup: |-
        {% for turn in heard %}Another debater said: {{ turn.text | trim }}

        {% endfor %}They may be wrong, and so may you. Work it out once more: {{ topic }}

        Explain your reasoning in two or three sentences. Only after that, end with "Answer:" and a few words.
      # A weak model ignores the format. Its vote is then null, and is not counted.
      output: {text: "{{ reply.text }}", vote: "{{ reply.text | final_answer | plain_answer }}"}
    set:
      closing: "{{ reply.transcript[-agents:] }}"
      votes_by_round: "{{ reply.transcript | map(attribute='vote') | batch(agents) | list }}"

  - name: count
    kind: fixed_reply
    with: {closing: "{{ closing }}", leading: "{{ votes_by_round[-1] | most_common }}"}
    output:
      backers: "{{ closing | selectattr('vote', 'eq', leading) | list if leading is not none else [] }}"

  - name: decision
    kind: branching
    cases:
      - name: vote
        if: decide == 'vote' and backers | length * 2 > agents
        kind: fixed_reply
        output:
          answer: "{{ backers[0].text | final_answer | lower }}"
          verdict: "{{ backers | length }} of {{ agents }} agents agree: {{ backers[0].text | final_answer | lower }}"
      - name: judge
        if: not both_orders
        use: debate_judge
      - name: judges
        kind: map
        over: "[closing, closing | reverse | list]"
        as: closing
        flow: {use: debate_judge}
        # A judge whom the order sways has decided nothing, so the commonest vote stands if there is one.
        output:
          answer: >-
            {{ backers[0].text | final_answer | lower
            if backers and results[0].answer | plain_answer != results[1].answer | plain_answer else results[0].answer }}
          verdict: >-
            {{ results[0].verdict if results[0].answer | plain_answer == results[1].answer | plain_answer
            else 'The order swayed the judge, who said "' ~ results[0].answer ~ '" and then "' ~ results[1].answer ~ '".' }}

output:
  verdict: "{{ verdict }}"
  answer: "{{ answer }}"
  votes_by_round: "{{ votes_by_round }}"
