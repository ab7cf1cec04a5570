description: Sets a reminder, and waits for a parcel.
kind: sequential
steps:
  - { name: remind, kind: send, to: teller/late, after: 1h, key: reminder, message: { ballot: overdue } }
  - { name: wait, kind: signal, signal: parcel }
