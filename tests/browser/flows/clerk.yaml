kind: agent
input: { text: string, images: { type: array, default: [] }, mood: { type: string, default: calm } }
system: "Be {{ mood }}."
images: "{{ images }}"
tools:
  - { name: hours, kind: fixed_reply, output: { text: 9-5 } }
  - { name: pay, approve: true, kind: fixed_reply, output: { text: paid } }
