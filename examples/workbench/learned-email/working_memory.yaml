goals: sentences
later_turns: true
binding: arguments
attempts: 3
board: 'off'
stop_with_open_goals: true
tell_when_finished: false
triggers:
- name: delete_latest
  means: The user asks to delete, now, only the single most recent email from one named sender and/or about one subject, and nothing else.
  near_misses:
  - name: several_emails
    means: The user wants more than one email acted on, such as all from a person or a period, or one from each of several senders.
  - name: other_email
    means: 'The email meant is not simply the newest received: it is the oldest, an earlier one, one the user sent, or is limited by a date, an exception or anything besides sender and subject.'
  - name: conditional
    means: The user wants the action only if something is true, or later, or after confirming.
  - name: several_actions
    means: The user asks for two different actions, such as forwarding and then deleting.
  fields:
  - sender
  - subject
- name: forward_latest
  means: The user asks to forward, now, only the single most recent email from one named sender and/or about one subject to one or two named people, and nothing else.
  near_misses:
  - name: many_recipients
    means: The user wants an email forwarded to three or more people, or to a group.
  fields:
  - sender
  - subject
  - recipient
  - second_recipient
- name: reply_latest
  means: The user asks to reply, now, in words that they dictate, to the single most recent email from one named sender and/or about one subject, and nothing else.
  near_misses:
  - name: draft_only
    means: The user wants to see a draft or an email, without anything being sent.
  fields:
  - sender
  - subject
  - reply_text
- name: send_new
  means: The user asks to send, now, one new email whose text they give to exactly one person, and nothing else.
  fields:
  - recipient
fields:
- name: sender
  means: the name of the person the existing email came from, without a possessive ending; empty if the user names none
  type: string
- name: subject
  means: the subject or topic of the existing email, without surrounding quotes; empty if the user gives none
  type: string
- name: recipient
  means: 'the first or only person who should receive the email: their address if the user gives it, otherwise their name'
  type: string
- name: second_recipient
  means: the second person who should receive the forwarded email; empty if there is only one
  type: string
- name: reply_text
  means: the exact and complete text of the reply, without surrounding quotes
  type: string
- name: sender_address
  type: string
  tool: find_email_address
  path: ''
  pattern: ^\["([^"]+)"\]$
  when: has(fields.sender) && has(args.name) && args.name == fields.sender
- name: address
  type: string
  tool: find_email_address
  path: ''
  pattern: ^\["([^"]+)"\]$
  when: has(fields.recipient) && has(args.name) && args.name == fields.recipient
- name: second_address
  type: string
  tool: find_email_address
  path: ''
  pattern: ^\["([^"]+)"\]$
  when: has(fields.second_recipient) && has(args.name) && args.name == fields.second_recipient
- name: newest_id
  type: string
  tool: search_emails
  path: ''
  pattern: '^\[\{"email_id": "(\w+)", "inbox/outbox": "inbox"'
  when: 'has(args.query) && !has(args.date_min) && !has(args.date_max) && (has(fields.sender) ? (has(fields.sender_address) && (has(fields.subject) ? (args.query.startsWith(fields.sender_address) && args.query.endsWith(fields.subject)) : args.query == fields.sender_address)) : (has(fields.subject) && args.query == fields.subject))'
- name: sender_of
  type: string
  tool: search_emails
  path: sender/recipient
  per: email_id
- name: subject_of
  type: string
  tool: search_emails
  path: subject
  per: email_id
