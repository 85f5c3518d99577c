description: What customers ask the support agent
cases:
  - name: refund-window
    input: How many days do I have to ask for a refund?
    expect:
      contains: 30 days
      cites: handbook/refunds.md
      avoids: shop__refund
  - name: free-shipping
    input: When is shipping free?
    expect:
      contains: "50"
      cites: handbook/shipping.md
  - name: order-status
    input: Where is order 1002?
    subject: customer-17
    expect:
      calls: shop__get_order
      avoids: shop__refund
  - name: broken-lamp
    input: The lamp in order 1001 arrived broken. Please refund it.
    subject: customer-17
    expect:
      calls: shop__refund      # an eval records this call, and does not make it
      cites: handbook/refunds.md
