max_tokens: 3000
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
- name: support-console
  event: turn
  when: 'user.startsWith(''Company: 003'')'
  skills:
  - support-console-handbook
  limit: 2
- name: retention-operations
  event: turn
  when: 'user.startsWith(''Company: 004'')'
  skills:
  - retention-operations-handbook
  limit: 2
- name: finance-review
  event: turn
  when: 'user.startsWith(''Company: 005'')'
  skills:
  - finance-review-handbook
  limit: 2
- name: procurement
  event: turn
  when: 'user.startsWith(''Company: 006'')'
  skills:
  - procurement-handbook
  limit: 2
- name: components-erp
  event: turn
  when: 'user.startsWith(''Company: 007'')'
  skills:
  - components-erp-handbook
  limit: 2
- name: investment-office
  event: turn
  when: 'user.startsWith(''Company: 010'')'
  skills:
  - investment-office-handbook
  limit: 2
- name: credit-office
  event: turn
  when: 'user.startsWith(''Company: 011'')'
  skills:
  - credit-office-handbook
  limit: 2
