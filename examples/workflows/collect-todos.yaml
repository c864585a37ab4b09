name: collect-todos
description: Collect the open to-dos of several notes into one file.
inputs:
  notes: {type: array, items: {type: string}, description: "The notes' paths, with commas between"}
  into: {type: string, default: TODO.md}
steps:
  - id: notes
    foreach: "{{ inputs.notes }}"
    tool: read_file
    args: {path: "{{ item }}"}
  - id: open
    foreach: "{{ notes }}"
    value:
      note: "{{ item.item }}"
      todos: '{{ item.text | regex_findall("(?m)^[ \t]*(?:[-*+] \\[ \\]|(?:[-*+] )?TODO[:：])[ \t]*(\\S.*)") }}'
  - id: save
    tool: write_file
    args:
      path: "{{ inputs.into }}"
      content: |
        # To do
        {% for one in open if one.todos %}

        ## {{ one.note }}
        {% for todo in one.todos %}
        - [ ] {{ todo | trim }}
        {% endfor %}
        {% endfor %}
output: "To-dos in {{ inputs.into }}: {{ open | map(attribute='todos') | flatten | length }}"
