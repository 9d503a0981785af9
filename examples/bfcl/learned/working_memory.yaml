goals: sentences
later_turns: true
binding: arguments
attempts: 3
board: 'off'
stop_with_open_goals: true
tell_when_finished: false
fields:
- name: request
  type: string
  tool: ''
  path: ''
  pattern: (?s)^(.+)$
- name: folder
  type: string
  tool: ''
  path: ''
  pattern: (?i)\b(?:in|into|to|inside|within|open) (?:the |my |our )?['"]?(\w+)['"]? (?:directory|folder)
- name: company
  type: string
  tool: ''
  path: ''
  pattern: ([A-Z][a-z]+ (?:Ltd\.|Inc\.|Corp\b|Industries|Technologies|Solutions|Systems))
- name: price
  type: number
  tool: get_stock_info
  path: price
- name: fuel
  type: number
  tool: displayCarStatus
  path: fuelLevel
- name: booking
  type: string
  tool: book_flight
  path: booking_id
