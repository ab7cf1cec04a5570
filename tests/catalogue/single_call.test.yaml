flow: single_call
cases:
  - name: it takes the last answer, or else the whole reply
    turns:
      - send: {question: "What is 30 * 40?"}
        model: ["Answer: 12. No.\n**Answer:** 1200."]
        expect: output.answer == '1200' and '30 * 40' in prompts[0] and requests[0].messages | length == 1
      - {send: {question: "And again?"}, model: ["About 1200 "], expect: output.answer == 'About 1200'}
