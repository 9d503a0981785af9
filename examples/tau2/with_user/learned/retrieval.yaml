max_tokens: 7900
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
- name: handbook
  event: turn
  skills:
  - service-habits
  - debit-cards
  - credit-cards
  - accounts-and-advice
  limit: 2
