max_tokens: 900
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
- name: act
  event: user_message
  skills:
  - act
  limit: 2
- name: fuel
  event: user_message
  when: user.matches('(?i)fuel|tank|gas') && user.matches('(?i)how much|level|full|top (up|off)|capacity|double|max') && !user.matches('(?i)distance|liter')
  skills:
  - fuel
  limit: 2
- name: distance
  event: user_message
  when: user.matches('(?i)distance|how far') && !user.matches('(?i)cruise') && !calls.exists(c, c.tool == 'estimate_distance')
  skills:
  - distance
  limit: 2
- name: price
  event: user_message
  when: user.matches('(?i)\\d+ (\\w+ )?shares') && user.matches('(?i)market|current|prevailing') && !user.matches('(?i)[$]\\d|cancel') && !has(fields.company)
  skills:
  - price
  limit: 2
- name: folder
  event: user_message
  when: has(fields.folder) && turns == 1 && !fields.folder.matches('(?i)^(current|same|this|that|the|my|a|new|working|present)$')
  skills:
  - enter-folder
  limit: 2
- name: watchlist
  event: user_message
  when: user.matches('(?i)watch ?list|monitoring|observed|tracking') && (!has(fields.company) || turns > 1)
  skills:
  - watchlist
  limit: 2
- name: symbol
  event: user_message
  when: has(fields.company) && !calls.exists(c, c.tool == 'get_symbol_by_name')
  skills:
  - symbol
  limit: 2
- name: airports
  event: user_message
  when: turns == 1 && user.matches('(?i)airports?') && user.matches('(?i)\\blist|all (the )?(available )?airports')
  skills:
  - airports
  limit: 2
- name: next-step
  event: tool_result
  when: tool in ['cd', 'get_symbol_by_name'] || (tool == 'liter_to_gallon' && user.matches('(?i)fill|add')) || (tool == 'check_tire_pressure' && user.matches('(?i)nearest|closest') && !calls.exists(c, c.tool == 'find_nearest_tire_shop')) || (tool in ['list_all_airports', 'get_nearest_airport_by_city'] && user.matches('(?i)cost|fare|price|book')) || (tool == 'get_watchlist' && user.matches('(?i)\\b(add|remove) '))
  skills:
  - next-step
  limit: 2
- name: trade
  event: after_read
  when: tool == 'get_stock_info' && user.matches('(?i)\\d+ (\\w+ )?shares') && !user.matches('(?i)[$]\\d|cancel|fund my') && !calls.exists(c, c.tool == 'place_order')
  skills:
  - trade
  limit: 2
- name: book
  event: after_read
  when: tool == 'get_flight_cost' && user.matches('(?i)\\b(book|reserve|arrange|secure|token)\\b') && user.matches('(?i)card|token') && !has(fields.booking)
  skills:
  - book
  limit: 2
