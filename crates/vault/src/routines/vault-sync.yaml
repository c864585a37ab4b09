name: vault-sync
description: Commit, pull and push the vault. It says nothing when that works.
steps:
  - id: synced
    tool: vault_sync
output: ""
