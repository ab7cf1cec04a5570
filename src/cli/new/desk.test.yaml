flow: desk
cases:
  - name: books a small table at once
    turns:
      - send: {text: A table for two.}
        model: [{call: book, arguments: {seats: 2}}, See you tonight.]
        replies: {book: {text: booking T1}}
        expect:
          - output.text == 'See you tonight.'
          - prompts[-1] == 'booking T1'

  - name: asks a manager about a large table
    turns:
      - send: {text: A table for twelve.}
        model: [{call: book, arguments: {seats: 12}}]
        expect: questions[0].tool.arguments.seats == 12
      - answer: {approved: false, reason: We are full.}
        model: [I am sorry. We are full.]
        expect: "'We are full.' in prompts[0]"
