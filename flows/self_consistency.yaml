description: Sample several chains of thought, and take the most common answer.
category: reasoning
kind: map
input:
  question: {type: string, description: The question.}
  samples: {type: integer, minimum: 1, maximum: 100, default: 5, description: How many chains vote.}
  max_tokens: {type: integer, minimum: 1, default: null, description: The length of each reply at most.}
over: range(samples)
flow:
  kind: sequential
  steps:
    - name: chain
      use: chain_of_thought
    - name: ballot
      kind: fixed_reply
      output: {vote: "{{ answer | plain_answer }}"}
output:
  answer: "{{ (results | selectattr('vote', 'eq', results | map(attribute='vote') | most_common) | first).answer }}"
  answers: "{{ results | map(attribute='answer') | list }}"
