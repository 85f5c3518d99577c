# What the `scripted` model says. The first rule that fits gives the reply.
# A rule sees only the latest message and results, so a change of mind makes it ask for the order again.

# Store credit
- when: credit
  call: &credit-which
    tool: ask_user
    input: {question: "Store credit it is. For which order?", choices: [Credit 1001, Credit 1002, Credit 1003]}
- after: ask_user
  result: credit.*(?P<order>100\d)
  call: &credit {tool: store_credit, input: {order: $order}}
- when: credit
  after: ask_user
  result: (?P<order>100\d)
  call: *credit
- after: ask_user
  result: credit
  call: *credit-which
- after: store_credit
  result: '"credited": ?(?P<amount>\d+)'
  say: I have added $$$amount of store credit to your account.
- after: store_credit
  say: I could not give credit for that order.

# Refunds
- when: &wants-refund broken|damaged|refund (it|my|order)|money back|\.(jpe?g|png|webp)$
  call: {tool: kb_search, input: {query: refund for a damaged item}}
- {when: "1001", after: kb_search, call: &night-light {tool: refund, input: {order: "1001", amount: 20}}}
- {when: "1002", after: kb_search, call: &floor-lamp {tool: refund, input: {order: "1002", amount: 200}}}
- {when: "1003", after: kb_search, call: &desk-lamp {tool: refund, input: {order: "1003", amount: 150}}}
- when: *wants-refund
  after: kb_search
  say: I am sorry to hear that.
  call:
    tool: ask_user
    input: {question: "Which order is it?", choices: [1001 Night light, 1002 Floor lamp, 1003 Desk lamp]}
- after: ask_user
  result: 1001|night
  say: Thank you. The night light cost $$20, so I will send that back to the card that you paid with.
  seconds: 3
  call: *night-light
- after: ask_user
  result: 1002|floor
  say: Thank you. The floor lamp cost $$200, so a member of staff has to approve this refund first.
  seconds: 3
  call: *floor-lamp
- after: ask_user
  result: 1003|desk
  say: Thank you. The desk lamp cost $$150, so a member of staff has to approve this refund first.
  seconds: 3
  call: *desk-lamp
- after: ask_user
  say: I cannot find that order.
- after: refund
  result: '"refunded": ?(?P<amount>\d+)'
  say: I have refunded $$$amount. You do not need to send it back [1].
  seconds: 1
- after: refund
  say: That refund was not made.

# Orders
- when: where.*(?P<order>100\d)
  call: {tool: list_orders}
- after: list_orders
  say: Your night light, floor lamp and desk lamp have all been delivered.

# The handbook
- when: (?P<question>.+)
  call: {tool: kb_search, input: {query: $question}}
- when: shipping
  after: kb_search
  result: '"ref": ?(?P<ref>\d+)[^}]*50 dollars'
  say: Shipping is free for orders of 50 dollars or more [$ref].
  seconds: 1
- when: refund
  after: kb_search
  result: '"ref": ?(?P<ref>\d+)[^}]*30 days'
  say: You can ask for a refund within 30 days of delivery [$ref].
  seconds: 1
- after: kb_search
  say: I follow a script. Tell me that something arrived broken, or ask about shipping or refunds.
