description: An agent of a society, which hears its neighbours and takes a stance.
category: part
kind: chat
input:
  topic: string
  persona: string
  heard: {type: string, default: ""}
  memory: {type: integer, minimum: 0, default: 3}
  seed: {type: integer, default: null}
  max_tokens: {type: integer, minimum: 1, default: null}
system: "{{ persona }}"
history: {last: "{{ 2 * memory }}"}
params: {seed: "{{ seed }}", max_tokens: "{{ max_tokens }}"}
prompt: |-
  {{ heard }}{{ topic }}
  Say what you think, in one sentence. Then write "Answer:" and your answer in a word or two.
output:
  text: "{{ reply.text | trim }}"
  stance: "{{ (reply.text | final_answer or reply.text) | plain_answer }}"
