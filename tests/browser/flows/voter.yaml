description: Hands its ballot to one of two tellers.
kind: send
input:
  number: integer
to: "teller/{{ 'odd' if number % 2 else 'even' }}"
message: { ballot: "{{ number }}" }
