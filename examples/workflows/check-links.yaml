name: check-links
description: Find the broken links in a folder of Markdown.
inputs:
  folder: {type: string, default: "."}
  web: {type: boolean, default: true, description: Also try the links to the web}
concurrency: 8
steps:
  - id: found
    tool: search_files
    args: {target: files, pattern: "*.md", path: "{{ inputs.folder }}"}
  - id: pages
    foreach: "{{ found.files | sort }}"
    tool: read_file
    args: {path: "{{ item }}"}
  # The targets of [text](target), outside code, and without their #fragment.
  - id: targets
    foreach: "{{ pages }}"
    value: >
      {{ item.text
         | regex_replace('(?s)```.*?```|`[^`\\n]*`', '')
         | regex_findall('\\]\\(\\s*(<[^>\\n]+>|(?:[^()\\s]|\\([^()\\s]*\\))+)')
         | map('regex_replace', '^<|#.*|>$', '') | select | unique
         | each_as('target', page=item.item) }}
  - id: links
    value: "{{ targets | flatten }}"
  - id: on_disk
    foreach: "{{ links }}"
    if: "{{ item.target is not matching('^([a-zA-Z][a-zA-Z0-9+.-]*:|//)') }}"
    tool: search_files
    args:
      target: files
      pattern: "*"
      path: "{{ inputs.folder if item.target.startswith('/') else item.page | dirname }}/{{ item.target | urldecode }}"
      limit: 1
    on_error: broken
  - id: on_the_web
    foreach: "{{ links }}"
    if: "{{ inputs.web and item.target is matching('^https?://') }}"
    tool: http_request
    args: {method: HEAD, url: "{{ item.target }}"}
    on_error: by_get
  # Some servers answer only to GET.
  - id: by_get
    tool: http_request
    args: {url: "{{ item.target }}"}
    on_error: broken
  - id: broken
    value: {problem: "{{ item.page }}: {{ item.target }} ({{ error.message | lines | first | regex_replace('[,;].*', '') }})"}
  - id: problems
    value: "{{ (on_disk + on_the_web) | selectattr('problem', 'defined') | map(attribute='problem') | sort }}"
output: |-
  {% for problem in problems %}
  {{ problem }}
  {% endfor %}
  Checked {{ on_disk | length + on_the_web | length }} links in {{ pages | length }} files; broken: {{ problems | length }}.
