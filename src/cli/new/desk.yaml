description: A restaurant's front desk. A manager must agree to large tables.
kind: agent
input:
  text: string
system: You book tables for a restaurant. Be brief.
tools:
  - name: book
    description: Books a table for tonight.
    input:
      seats: {type: integer, minimum: 1}
    approve: arguments.seats > 8
    # For your own system, use `kind: http` with its `url`. The tests stay as they are.
    kind: fixed_reply
    output: {text: "A table for {{ seats }} is booked."}
