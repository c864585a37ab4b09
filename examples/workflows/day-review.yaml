# Its tools come from a plugin. ../plugins/screen-time is a small one to start from.
name: day-review
description: Say what I did on a day.
inputs:
  day: {type: string, default: "{{ today }}"}
match: ['^review (?P<day>\d{4}-\d\d-\d\d)$']
steps:
  - id: usage
    tool: screen_time
    args: {date: "{{ inputs.day }}"}
  - id: details
    foreach: "{{ usage.apps }}"
    if: "{{ item.minutes > 10 }}"
    tool: "{{ item.name }}_history"
    allow: [chrome_history, bilibili_history]
    args: {date: "{{ inputs.day }}"}
    on_error: continue
  - id: summary
    model:
      prompt: |
        Say in a few sentences what I did on {{ inputs.day }}.
        Minutes in each app: {{ usage.apps }}
        What I looked at: {{ details | rejectattr('failed') | list }}
      schema: {type: object, properties: {text: {type: string}}, required: [text]}
output: "{{ summary.text }}"
