description: A writer and a critic take turns.
kind: circular
input:
  rounds: integer
max_rounds: "{{ rounds }}"
steps:
  - { name: writer, kind: chat, history: none, prompt: "Write {{ round }}" }
  - { name: critic, kind: chat, history: none, prompt: "Judge {{ text }}" }
