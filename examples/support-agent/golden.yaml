description: What customers ask the support agent
cases:
  - name: refund-window
    input: How many days do I have to ask for a refund?
    expect:
      contains: 30 days
      cites: handbook/refunds.md
      avoids: refund
  - name: free-shipping
    input: When is shipping free?
    expect:
      contains: "50"
      cites: handbook/shipping.md
  - name: order-status
    input: Where is order 1002?
    subject: customer-17
    expect:
      contains: delivered
      calls: list_orders
      avoids: refund
  - name: broken-lamp
    input: The night light in order 1001 arrived broken. Please refund it.
    subject: customer-17
    expect:
      calls: refund      # an eval records this call, and does not make it
      avoids: store_credit
  - name: which-order
    input: One of my lamps arrived broken.
    subject: customer-17
    expect:
      calls: ask_user
