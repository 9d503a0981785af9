goals: sentences
later_turns: true
binding: arguments
attempts: 3
board: 'off'
stop_with_open_goals: true
tell_when_finished: false
triggers:
- name: checking_referral
  means: The user wants to refer someone for a personal or business checking account, or asks which account to refer them to or whether they may.
  near_misses:
  - name: card_referral
    means: The user asks about a referral for a credit card.
  - name: past_referral
    means: The user only asks about the status or bonus of a referral already made.
- name: savings_with_card
  means: The user asks which new savings account and credit card together would earn them the most.
  near_misses:
  - name: interest_check
    means: The user questions the interest paid on a savings account they already have.
fields: []
