max_tokens: 600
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
- name: find-new-owner
  event: turn
  when: has(fields.new_owner) && !has(fields.new_email)
  skills:
  - find-new-owner
  limit: 2
- name: find-old-owner
  event: turn
  when: '!has(fields.old_email) && has(fields.new_owner) == has(fields.new_email)'
  skills:
  - find-old-owner
  limit: 2
- name: find-customer
  event: turn
  when: '!user.matches(''(?i)\\badd\\b'') && has(fields.new_owner) == has(fields.new_email) && !calls.exists(c, c.tool == ''search_customers'')'
  skills:
  - find-customer
  limit: 2
- name: find-owned
  event: turn
  when: '!user.matches(''(?i)qualified or|proposal or'') && !calls.exists(c, c.tool == ''search_customers'')'
  skills:
  - find-owned
  limit: 2
- name: find-owned-either
  event: turn
  when: user.matches('(?i)qualified or|proposal or') && !calls.exists(c, c.tool == 'search_customers')
  skills:
  - find-owned-either
  limit: 2
- name: find-stale
  event: turn
  when: '!calls.exists(c, c.tool == ''search_customers'')'
  skills:
  - find-stale
  limit: 2
- name: add
  event: turn
  when: user.matches('(?i)\\badd\\b') && !results.exists(r, r.writes && r.ok)
  skills:
  - add
  limit: 2
- name: delete
  event: turn
  when: user.matches('(?i)delete|remove') && has(fields.ids) && size(fields.ids) == 1 && !results.exists(r, r.writes && r.ok)
  skills:
  - delete
  limit: 2
- name: update
  event: turn
  when: has(fields.ids) && (!has(fields.customer) || size(fields.ids) == 1) && !(has(fields.qualified_ids) && fields.qualified_ids != fields.ids) && !results.exists(r, r.writes && r.ok)
  skills:
  - set-status
  - reassign
  limit: 2
- name: update-both
  event: turn
  when: has(fields.qualified_ids) && fields.qualified_ids != fields.ids && !results.exists(r, r.writes && r.ok)
  skills:
  - reassign-both
  limit: 2
- name: exact-name
  event: turn
  when: has(fields.ids) && size(fields.ids) > 1 && !results.exists(r, r.writes && r.ok)
  skills:
  - exact-name
  limit: 2
