checks:
- name: untagged-call
  kind: pre_reply
  tools: []
  require: '!text.matches(''"arguments"|I will (now|proceed)|Now, I will|unable to (directly|access)'')'
  message: Make that call now, with no other words. Begin your reply with <tool_call> and end it with </tool_call>.
- name: finish-distance
  kind: pre_reply
  tools: []
  require: size(results) == 0 || results[0].tool != 'get_zipcode_based_on_city' || !user.matches('(?i)distance|far')
  message: Call estimate_distance now with the two zipcodes as cityA and cityB. Reply only with the call, inside <tool_call></tool_call> tags.
- name: finish-fuel
  kind: pre_reply
  tools: []
  require: size(results) == 0 || (results[0].tool != 'displayCarStatus' && (results[0].tool != 'fillFuelTank' || results[0].ok)) || !has(fields.fuel) || !user.matches('(?i)\\b(fill|refill|refuel|top|add|double)\\b')
  message: No fuel is added yet. The tank has {fields.fuel} gallons. Call fillFuelTank now with only the missing gallons (for a full tank, its capacity minus {fields.fuel}, as one number). Reply only with the call, inside <tool_call></tool_call> tags.
- name: lock-means-lock
  kind: pre_write
  tools:
  - lockDoors
  require: args.unlock == false || user.matches('(?i)unlock|open')
  message: 'To lock the doors, call lockDoors with "unlock": false. Send your calls again that way, inside <tool_call></tool_call> tags.'
- name: finish-route
  kind: pre_reply
  tools: []
  require: size(results) == 0 || results[0].tool != 'find_nearest_tire_shop' || !user.matches('(?i)navigat|direct|route|gps|guide')
  message: Call set_navigation now with the shop's address as destination. Reply only with the call, inside <tool_call></tool_call> tags.
- name: finish-engine
  kind: pre_reply
  tools: []
  require: '!user.matches(''(?i)\\b(start|fire up|activate|ignite|turn on) (up )?(the|my) (\\S+ )?(engine|car|vehicle)'') || results.exists(r, r.tool == ''startEngine'' && r.ok)'
  message: The engine is not running yet. Call startEngine now with ignitionMode START. Reply only with the call, inside <tool_call></tool_call> tags.
- name: airport-codes
  kind: pre_reply
  tools: []
  require: size(results) == 0 || results[0].tool != 'get_flight_cost' || results[0].ok
  message: Call get_nearest_airport_by_city now, once for each of the user's two cities, inside <tool_call></tool_call> tags.
- name: echo-to-file
  kind: pre_write
  tools:
  - echo
  require: has(args.file_name) || user.matches('(?i)terminal|screen')
  message: Call echo again with both content and file_name (the user's file), inside <tool_call></tool_call> tags.
- name: price-first
  kind: pre_write
  tools:
  - place_order
  require: '!(''price'' in unseen)'
  message: 'Get the real price first:

    <tool_call>

    {"name": "get_stock_info", "arguments": {"symbol": "{symbol}"}}

    </tool_call>'
  first: get_stock_info
- name: cost-first
  kind: pre_write
  tools:
  - book_flight
  require: results.exists(r, r.tool == 'get_flight_cost')
  message: 'Check the fare first. Reply with exactly:

    <tool_call>

    {"name": "get_flight_cost", "arguments": {"travel_from": "{travel_from}", "travel_to": "{travel_to}", "travel_date": "{travel_date}", "travel_class": "{travel_class}"}}

    </tool_call>'
  first: get_flight_cost
- name: no-made-up-login
  kind: pre_write
  tools:
  - authenticate_travel
  require: '''client_secret'' in in_user && ''refresh_token'' in in_user && args.client_secret != args.refresh_token'
  message: The user's token is already valid as access_token. Make the call that the user asked for (such as book_flight) now, inside <tool_call></tool_call> tags.
