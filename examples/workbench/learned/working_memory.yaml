goals: sentences
later_turns: true
binding: arguments
attempts: 3
board: 'off'
stop_with_open_goals: true
tell_when_finished: false
fields:
- name: customer
  type: string
  tool: ''
  path: ''
  pattern: '\b([A-Z][a-z]+ [A-Z][a-z]+)(?: [a-z]|[.,?!''’]|$)'
  when: '!user.matches(''(?i)\\b(all|customers|leads)\\b'')'
- name: new_owner
  type: string
  tool: ''
  path: ''
  pattern: ([A-Z][a-z]+) (?:is taking|will take|takes) over|\b(?:to|[Gg]ive) ([A-Z][a-z]+)\b
  when: '!user.matches(''(?i)to (lost|won|lead|qualified|proposal)\\b'')'
- name: old_owner
  type: string
  tool: ''
  path: ''
  pattern: ([A-Z][a-z]+)['’]s (?:\w+ )?(?:leads|customers)
- name: product
  type: string
  tool: ''
  path: ''
  pattern: (?i)\b(software|hardware|services|consulting|training)\b
- name: status
  type: string
  tool: ''
  path: ''
  pattern: (?i)\b(lead|qualified|proposal|won|lost)s?\b
- name: new_status
  type: string
  tool: ''
  path: ''
  pattern: (?i)\b(?:to|as) (lead|qualified|proposal|won|lost)\b
- name: weeks
  type: string
  tool: ''
  path: ''
  pattern: (\d+) weeks?
- name: new_email
  type: string
  tool: find_email_address
  path: ''
  pattern: ([\w.-]+@[\w.-]+)
  when: has(fields.new_owner) && args.name == fields.new_owner
- name: old_email
  type: string
  tool: find_email_address
  path: ''
  pattern: ([\w.-]+@[\w.-]+)
  when: has(fields.old_owner) && args.name == fields.old_owner
- name: ids
  type: list
  tool: search_customers
  path: ''
  pattern: customer_id\W+(\d+)
- name: qualified_ids
  type: list
  tool: search_customers
  path: ''
  pattern: customer_id\W+(\d+)
  when: has(args.status) && args.status == 'Qualified'
