checks:
- name: only-the-latest-match
  kind: pre_write
  tools:
  - delete_email
  - forward_email
  - reply_email
  require: '!(triggers.delete_latest || triggers.forward_latest || triggers.reply_latest) || (has(fields.newest_id) && has(args.email_id) && args.email_id == fields.newest_id && (!has(fields.sender) || fields.sender_of[fields.newest_id] == fields.sender_address) && (!has(fields.subject) || fields.subject_of[fields.newest_id].contains(fields.subject)))'
  message: 'Not done: no search has shown this to be the latest email with the sender or subject asked for. Make the lookup that is due. If the lookups found no match, tell the user.'
- name: only-the-action-asked
  kind: pre_write
  tools:
  - delete_email
  - forward_email
  - reply_email
  - send_email
  require: '!(triggers.delete_latest || triggers.forward_latest || triggers.reply_latest || triggers.send_new) || (!repeated && ((triggers.delete_latest && tool == ''delete_email'') || (triggers.forward_latest && tool == ''forward_email'') || (triggers.reply_latest && tool == ''reply_email'' && !calls.exists(c, c.tool == ''reply_email'')) || (triggers.send_new && tool == ''send_email'' && !calls.exists(c, c.tool == ''send_email''))))'
  message: That action was not asked for, or is already done. Do only what remains of the request, then tell the user the result.
- name: only-named-recipients
  kind: pre_write
  tools:
  - forward_email
  - send_email
  require: '!(triggers.forward_latest || triggers.send_new) || (has(args.recipient) && ((has(fields.address) && args.recipient == fields.address) || (has(fields.second_address) && args.recipient == fields.second_address) || (args.recipient.contains(''@'') && ((has(fields.recipient) && args.recipient == fields.recipient) || (has(fields.second_recipient) && args.recipient == fields.second_recipient)))))'
  message: 'Not sent: that is not the directory''s address for a person the user named. Use the address from find_email_address. If it found none or several, ask the user.'
- name: no-invented-address
  kind: pre_write
  tools:
  - send_email
  require: has(args.recipient) && args.recipient.contains('@') && !('recipient' in unseen)
  message: 'Not sent: neither the user nor a lookup gave that address, so it is a guess.'
- name: reply-as-dictated
  kind: pre_write
  tools:
  - reply_email
  require: '!triggers.reply_latest || !has(fields.reply_text) || (has(args.body) && args.body == fields.reply_text)'
  message: 'Not sent: the body must be exactly the words that the user dictated.'
