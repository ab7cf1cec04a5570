description: Decide a `topic` from the `closing` statements of a debate.
category: part
use: one_turn
model: "{{ judge_model }}"
# Without examples, a small model asks the question back.
examples:
  - user: "Statements:\n- Bells wake the whole street.\n- A bell is an old custom.\n\nQuestion: Should the bell ring at night?"
    assistant: "No, because sleep matters more than custom.\nAnswer: no"
  - user: "Statements:\n- 4 trays of 12 are 46 rolls.\n- 4 * 12 = 48.\n\nQuestion: How many rolls are on 4 trays of 12?"
    assistant: "The trays hold 4 * 12 = 48 rolls.\nAnswer: 48"
  - user: "Statements:\n- Lockers cost money.\n- Heavy bags hurt backs.\n\nQuestion: Are lockers good for pupils?"
    assistant: "Yes, because they spare the pupils' backs.\nAnswer: yes"
system: You judge debates. Decide the question in one sentence, then write "Answer:" and your answer in a few words.
prompt: |-
  Statements:
  {% for turn in closing %}- {{ turn.text | trim }}
  {% endfor %}
  Question: {{ topic }}
extract: {first_sentence: '(?s)^\W*(.+?[.!?](?:\s|$)|.+)'}
output:
  answer: "{{ (reply.text | final_answer or reply.first_sentence or '') | trim }}"
  verdict: "{{ reply.text | trim }}"
