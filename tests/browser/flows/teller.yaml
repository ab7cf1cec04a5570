kind: fixed_reply
output: { text: "counted {{ ballot }}" }
