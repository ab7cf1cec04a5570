description: Agents with personas and memories hear their neighbours and take a stance, tick after tick.
category: simulation
kind: sequential
input:
  topic: {type: string, description: The question that they talk about.}
  agents: {type: integer, minimum: 1, maximum: 100000, default: 6, description: How many agents there are.}
  personas:
    type: array
    minItems: 1
    items: {type: string}
    default: [You welcome change., You distrust change., You care most about what things cost.]
    description: Who the agents are. The list is dealt out again and again.
  topology: {type: [string, object], default: ring, description: "Who hears whom: all, ring, star, {random: 3}, or as {0: [1, 2]}."}
  ticks: {type: integer, minimum: 1, maximum: 10000, default: 3, description: How many ticks pass. A later run goes on from there.}
  news: {type: string, default: "", description: What all hear at the first of these ticks.}
  memory: {type: integer, minimum: 0, default: 3, description: How many of its latest ticks an agent has in mind.}
  seed: {type: integer, minimum: 0, maximum: 2147483647, default: 1, description: Seeds a random topology and the model.}
  max_tokens: {type: integer, minimum: 1, default: null, description: The length of each reply at most.}

steps:
  - name: graph
    kind: fixed_reply
    output: {links: "{{ range(agents) | neighbours(topology, seed=seed) }}"}

  - name: time
    kind: circular
    max_rounds: "{{ ticks }}"
    state:
      # What each agent said at the last tick, as {text, stance}.
      said: {type: array, default: [], keep: true}
      measures: {type: array, merge: append, keep: true}
    steps:
      - name: agents
        kind: map
        over: range(agents)
        as: number
        concurrency: 256
        flow:
          kind: send
          to: "citizen/{{ flow.id }}-{{ number }}"
          message:
            topic: "{{ topic }}"
            persona: "{{ personas[number % personas | length] }}"
            heard: >-
              {% for other in links[number] if other < said | length %}A neighbour says: {{ said[other].text }}

              {% endfor %}{% if news and round == 1 %}In the news: {{ news }}

              {% endif %}
            memory: "{{ memory }}"
            seed: "{{ ((seed * 10007 + measures | length) * 100003 + number) % 2147483647 }}"
            max_tokens: "{{ max_tokens }}"
        set: {said: "{{ reply.results }}"}

      - name: measure
        kind: fixed_reply
        with:
          said: "{{ said }}"
          stances: "{{ said | map(attribute='stance') | list }}"
          leading: "{{ said | map(attribute='stance') | most_common }}"
        # `value`, from 0 to 1, is what the plot shows.
        output:
          value: "{{ (stances | select('eq', leading) | list | length if leading is not none else 0) / stances | length }}"
          label: "{{ leading or '' }}"
        set: {measures: ["{{ dict(reply, tick=measures | length + 1) }}"]}
    output: {measures: "{{ measures }}"}

output:
  measures: "{{ measures }}"
  plot: |-
    each tick's value, from 0 to 1
    {% for it in measures[-200:] %}{{ '%4d' | format(it.tick) }} {{ ('█' * (it.value * 40) | round | int ~ '·' * 40)[:40] }} {{ '%.2f' | format(it.value) }} {{ it.label | truncate(length=30) }}
    {% endfor %}
