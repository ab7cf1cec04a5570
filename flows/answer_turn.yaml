description: One model call whose reply ends in "Answer:" and an answer. Give it a `prompt`.
category: part
use: one_turn
output:
  # A weak model ignores the format.
  answer: "{{ reply.text | final_answer or reply.text | trim }}"
  text: "{{ reply.text | trim }}"
