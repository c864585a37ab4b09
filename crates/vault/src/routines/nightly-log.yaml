name: nightly-log
description: Note a day's sessions, job runs and changed files in the vault, with no model.
inputs:
  day: {type: string, default: "", description: "As YYYY-MM-DD; today when left out"}
  folder: {type: string, default: Logs}
steps:
  - id: day
    value: "{{ (inputs.day or today) | date }}"
  - id: seen
    tool: session_search
    args: {since: "{{ day }}", until: "{{ day }}", limit: 200}
  - id: talks
    value: "{{ seen.sessions | default([]) | rejectattr('source', 'matching', '^(cron|review|workflow)') | list }}"
  - id: runs
    value: "{{ seen.job_runs | default([]) | selectattr('finished') | list }}"
  - id: note
    if: "{{ talks or runs or seen.changed_files | default([]) }}"
    tool: vault_write
    args:
      action: append
      path: "{{ inputs.folder }}/{{ day }} Nightly log"
      fields: {type: nightly-log, date: "{{ day }}", task: Nightly log}
      content: |
        # {{ day }}

        ## Sessions

        {% for talk in talks %}
        - `{{ talk.title | default(talk.preview) | replace('`', "'") }}` ({{ talk.source }}, {{ talk.session_id }})
        {% else %}
        None.
        {% endfor %}

        ## Job runs

        {% for name, own in runs | groupby('name') %}
        - `{{ name | replace('`', "'") }}`: {% for status, same in own | groupby('status') %}{{ same | length }} {{ status }}{{ '' if loop.last else ', ' }}{% endfor +%}
        {% else %}
        None.
        {% endfor %}

        ## Files changed

        {% for path in seen.changed_files | default([]) | map(attribute='path') | unique %}
        - `{{ path | replace('`', "'") }}`
        {% else %}
        None.
        {% endfor %}
        {% for more in seen.notes | default([]) %}

        {{ more }}
        {% endfor %}
output: "{{ note.link | default('') if note else '' }}"
