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
- name: find-sender
  event: turn
  when: (triggers.delete_latest || triggers.forward_latest || triggers.reply_latest) && has(fields.sender) && !calls.exists(c, has(c.args.name) && c.args.name == fields.sender)
  skills:
  - find-sender
  limit: 2
- name: find-recipient
  event: turn
  when: has(fields.recipient) && (triggers.forward_latest || (triggers.send_new && !fields.recipient.contains('@'))) && (!has(fields.sender) || has(fields.sender_address)) && !calls.exists(c, has(c.args.name) && c.args.name == fields.recipient)
  skills:
  - find-recipient
  limit: 2
- name: find-second-recipient
  event: turn
  when: triggers.forward_latest && has(fields.second_recipient) && has(fields.address) && (!has(fields.sender) || has(fields.sender_address)) && !calls.exists(c, has(c.args.name) && c.args.name == fields.second_recipient)
  skills:
  - find-second-recipient
  limit: 2
- name: search-by-sender
  event: turn
  when: (triggers.delete_latest || triggers.reply_latest || (triggers.forward_latest && has(fields.address))) && (!has(fields.second_recipient) || has(fields.second_address)) && has(fields.sender_address) && !has(fields.subject) && !has(fields.newest_id) && !calls.exists(c, has(c.args.query) && size(c.args) == 1 && c.args.query == fields.sender_address)
  skills:
  - search-by-sender
  limit: 2
- name: search-by-subject
  event: turn
  when: (triggers.delete_latest || triggers.reply_latest || (triggers.forward_latest && has(fields.address))) && (!has(fields.second_recipient) || has(fields.second_address)) && !has(fields.sender) && has(fields.subject) && !has(fields.newest_id) && !calls.exists(c, has(c.args.query) && size(c.args) == 1 && c.args.query == fields.subject)
  skills:
  - search-by-subject
  limit: 2
- name: search-by-both
  event: turn
  when: (triggers.delete_latest || triggers.reply_latest || (triggers.forward_latest && has(fields.address))) && (!has(fields.second_recipient) || has(fields.second_address)) && has(fields.sender_address) && has(fields.subject) && !has(fields.newest_id) && !calls.exists(c, has(c.args.query) && size(c.args) == 1 && c.args.query.startsWith(fields.sender_address) && c.args.query.endsWith(fields.subject))
  skills:
  - search-by-both
  limit: 2
- name: delete-latest
  event: turn
  when: triggers.delete_latest && has(fields.newest_id) && (!has(fields.sender) || fields.sender_of[fields.newest_id] == fields.sender_address) && (!has(fields.subject) || fields.subject_of[fields.newest_id].contains(fields.subject)) && !calls.exists(c, c.tool == 'delete_email')
  skills:
  - delete-latest
  limit: 2
- name: reply-latest
  event: turn
  when: triggers.reply_latest && has(fields.newest_id) && (!has(fields.sender) || fields.sender_of[fields.newest_id] == fields.sender_address) && (!has(fields.subject) || fields.subject_of[fields.newest_id].contains(fields.subject)) && !calls.exists(c, c.tool == 'reply_email')
  skills:
  - reply-latest
  limit: 2
- name: forward-latest
  event: turn
  when: triggers.forward_latest && has(fields.newest_id) && has(fields.address) && (!has(fields.second_recipient) || has(fields.second_address)) && (!has(fields.sender) || fields.sender_of[fields.newest_id] == fields.sender_address) && (!has(fields.subject) || fields.subject_of[fields.newest_id].contains(fields.subject)) && !calls.exists(c, c.tool == 'forward_email' && c.args.recipient == fields.address)
  skills:
  - forward-latest
  limit: 2
- name: forward-to-second
  event: turn
  when: triggers.forward_latest && has(fields.address) && has(fields.second_address) && calls.exists(c, c.tool == 'forward_email' && c.args.recipient == fields.address) && !calls.exists(c, c.tool == 'forward_email' && c.args.recipient == fields.second_address)
  skills:
  - forward-to-second
  limit: 2
- name: send-new
  event: turn
  when: triggers.send_new && has(fields.address) && !calls.exists(c, c.tool == 'send_email')
  skills:
  - send-new
  limit: 2
