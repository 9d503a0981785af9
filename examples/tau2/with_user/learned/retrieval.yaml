max_tokens: 2400
rules:
- name: before-write
  event: drafted_write
  skills: []
  match: metadata
  limit: 2
- name: after-error
  event: tool_error
  skills: []
  match: metadata
  limit: 2
- name: debit-card-disputes
  event: turn
  when: calls.exists(c, has(c.args.agent_tool_name) && c.args.agent_tool_name.matches('^(get_debit_dispute_status|file_debit_card_transaction_dispute)'))
  skills:
  - debit-card-disputes
  limit: 2
- name: debit-card-closure
  event: turn
  when: calls.exists(c, has(c.args.agent_tool_name) && c.args.agent_tool_name.matches('^(get_debit_cards_by_account|close_debit_card)'))
  skills:
  - debit-card-closure
  limit: 2
- name: checking-referral-eligibility
  event: turn
  when: triggers.checking_referral
  skills:
  - checking-referral-eligibility
  limit: 2
- name: savings-and-card-net-return
  event: turn
  when: triggers.savings_with_card
  skills:
  - savings-and-card-net-return
  limit: 2
