# A file is new until its list exists, so run this as often as you like: with nothing new it asks no model.
name: inbox-todos
description: Extract the to-dos from each new file in a folder.
inputs:
  folder: {type: string, default: inbox}
  into: {type: string, default: todos}
steps:
  - id: arrived
    tool: search_files
    args: {target: files, pattern: "*", path: "{{ inputs.folder }}"}
  - id: lists
    tool: search_files
    args: {target: files, pattern: "*.md", path: "{{ inputs.into }}"}
    on_error: none_yet
  - id: none_yet
    value: {files: []}
  - id: done
    value: "{{ lists.files | map('basename') }}"
  - id: texts
    foreach: "{{ arrived.files | sort }}"
    if: "{{ item | replace('/', '_') ~ '.md' not in done }}"
    tool: read_file
    args: {path: "{{ item }}"}
    on_error: continue
  - id: extracted
    foreach: "{{ texts | rejectattr('failed') }}"
    model:
      prompt: |
        List the things that this text says somebody has to do, in its own language. There may be none.

        {{ item.text }}
      schema:
        type: object
        properties: {todos: {type: array, items: {type: string}}}
        required: [todos]
    on_error: continue
  # Each result has the `item` that it came from: here the file's text, whose own is the path.
  - id: saved
    foreach: "{{ extracted | rejectattr('failed') }}"
    tool: write_file
    args:
      path: "{{ inputs.into }}/{{ item.item.item | replace('/', '_') }}.md"
      content: |
        # From {{ item.item.item }}
        {% for todo in item.todos %}
        - [ ] {{ todo }}
        {% endfor %}
output: "New files: {{ saved | length }}. To-dos: {{ extracted | rejectattr('failed') | map(attribute='todos') | flatten | length }}."
