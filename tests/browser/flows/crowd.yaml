description: Asks many instances of `voter`.
kind: map
input:
  voters: integer
over: range(voters)
flow:
  kind: send
  to: "voter/v{{ item }}"
  message: { number: "{{ item }}" }
