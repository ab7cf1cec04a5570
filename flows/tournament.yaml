description: Each pair of players argues a motion from both sides before a judge, and gets ratings with intervals.
category: simulation
kind: sequential
input:
  topic: {type: string, description: The motion to argue for and against.}
  players:
    type: array
    minItems: 2
    maxItems: 50
    items:
      type: object
      properties: {name: {type: string}, model: {type: string}, persona: {type: string}}
      required: [name]
      additionalProperties: false
    default:
      - {name: statistician, persona: You argue from figures and evidence.}
      - {name: storyteller, persona: You argue from the lives of ordinary people.}
      - {name: philosopher, persona: You argue from first principles.}
    description: "A {name, model, persona} for each, with names that differ."
  games: {type: integer, minimum: 1, maximum: 20, default: 1, description: How often each pair meets on each side.}
  rounds: {type: integer, minimum: 1, maximum: 20, default: 1, description: How often each side speaks in a game.}
  judge_model: {type: string, default: null, description: The judge's model.}
  max_tokens: {type: integer, minimum: 1, default: null, description: The length of each reply at most.}

steps:
  # Before anything is spent.
  - name: entries
    kind: fixed_reply
    input: {names: {type: array, uniqueItems: true}}
    with: {names: "{{ players | map(attribute='name') | list }}"}
    output: {}

  - name: draw
    kind: map
    over: range(games * players | length * (players | length - 1))
    flow:
      kind: fixed_reply
      with: {players: "{{ players }}", place: "{{ item // (players | length - 1) }}", gap: "{{ item % (players | length - 1) + 1 }}"}
      output:
        pro: "{{ players[place % players | length] }}"
        con: "{{ players[(place + gap) % players | length] }}"

  - name: games
    kind: map
    over: results
    as: pair
    flow:
      kind: sequential
      steps:
        - name: floor
          kind: group
          over: "[['for', pair.pro], ['against', pair.con]]"
          as: side
          max_rounds: "{{ rounds }}"
          flow:
            name: "{{ side[0] }}"
            kind: chat
            model: "{{ side[1].model | default(none) }}"
            system: "{{ side[1].persona | default('') }}"
            history: run
            params: {max_tokens: "{{ max_tokens }}"}
            prompt: |-
              The motion: {{ topic }}

              {% for turn in heard %}Your opponent said: {{ turn.text | trim }}

              {% endfor %}Argue {{ speaker }} the motion, in three or four sentences.
        - name: judge
          use: one_turn
          model: "{{ judge_model }}"
          prompt: |-
            The motion: {{ topic }}

            {% for turn in transcript %}Speaker {{ 'A' if turn.speaker == 'for' else 'B' }}, {{ turn.speaker }} it: {{ turn.text | trim }}

            {% endfor %}Who argued better? Give your reason in one sentence. Then write "Answer: A" or "Answer: B".
          output:
            verdict: "{{ reply.text | trim }}"
            winner: "{{ (reply.text | final_answer or reply.text) | replace('Speaker ', '') | plain_answer or '' }}"
      # A verdict that names neither is a draw.
      output:
        first: "{{ pair.pro.name }}"
        second: "{{ pair.con.name }}"
        score: "{{ {'a': 1, 'b': 0}.get(winner, 0.5) }}"
        verdict: "{{ verdict }}"

output:
  ratings: "{{ results | ratings }}"
  games: "{{ results }}"
