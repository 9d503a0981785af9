goals: sentences
later_turns: true
binding: arguments
attempts: 3
board: 'off'
stop_with_open_goals: true
tell_when_finished: false
fields: []
