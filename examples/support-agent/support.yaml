name: Support
description: Answers from the handbook, looks up orders, and asks staff to approve refunds.
capabilityLock: [knowledge, external]   # no later version can reach more than these

systemPrompt: |
  You help the customers of a lamp shop. Be brief.
  Search the handbook before you state a policy, and cite it.
  Look an order up before you speak about it.
  Refund an order only if the customer asks and the handbook allows it. If a refund is denied, say so.
tools: [kb_search, shop__get_order, shop__refund]
kbScope:
  pathPrefixes: [handbook/]
requireApproval: [shop__refund]
approverScope: approvals:decide         # a key that only starts runs cannot approve their refunds
budgets:
  maxSteps: 8
  maxCostUsd: 0.25
