# Try it with the sample orders 1001, 1002 and 1003: `flowact chat support`.
description: Customer support with triage, specialists who share one history, and refunds that a supervisor approves.
kind: agent
name: triage
input:
  text: string
  customer: {type: string, pattern: "^[A-Za-z0-9_.@-]+$", default: guest}
speaker_field: desk
was: {fields: {messages: history}}
on_limit: answer
system: You are the front desk of a shop's support. Hand each request to the colleague who is right for it.
handoffs:
  - name: technical
    description: Helps to set up, use and repair products.
    system: You help a shop's customers to set up, use and repair its products.
  - name: billing
    description: Handles orders, deliveries, payments and refunds.
    system: >-
      You handle orders, deliveries, payments and refunds for a shop. Look an order up before you speak of it. Refund
      only when the customer asks for it, and say that an order is refunded only once the result says so.
    tools:
      - name: list_orders
        description: Lists this customer's orders, and the numbers of those that are refunded.
        input: {customer: string}
        # A signed-in user is their own customer, whatever their message says.
        with: &customer {customer: "{{ flow.user.id | replace('/', '%2F') if flow.user else customer }}"}
        kind: send
        to: "support_orders/{{ customer }}"
        message: {}
      - name: refund
        description: Pays one of this customer's orders back in full, if a supervisor agrees.
        input: {customer: string, order: integer, reason: {type: string, description: "Why, for the supervisor."}}
        with: *customer
        background: true
        approve: {role: supervisor}
        kind: send
        to: "support_orders/{{ customer }}"
        message: {refund: "{{ order }}"}
        output: {text: "{{ reply.outcome }}"}
