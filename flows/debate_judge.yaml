description: Decide a `topic` from the `closing` statements of a debate.
category: part
use: one_turn
model: "{{ judge_model }}"
prompt: |-
  You judge a debate. These are the closing statements:

  {% for turn in closing %}{{ turn.text | trim }}

  {% endfor %}Decide the question in one sentence, then write "Answer:" and your answer in a few words.
  {{ topic }}
extract: {first_sentence: '(?s)^\W*(.+?[.!?](?:\s|$)|.+)'}
output:
  answer: "{{ (reply.text | final_answer or reply.first_sentence or '') | trim }}"
  verdict: "{{ reply.text | trim }}"
