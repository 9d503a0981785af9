checks:
- name: always
  kind: pre_write
  tools:
  - ship
  require: 'true'
  message: Wait.
