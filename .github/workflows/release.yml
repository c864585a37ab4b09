# A tag such as v0.1.0 makes a draft release, with an archive and a wheel for each machine, and their SHA256SUMS.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        # The oldest that is offered, since the program needs a glibc at least as new as its builder's.
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Check that the tag is the version
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Build
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 build --release --locked
          echo "TALARIA_BINARY=$PWD/target/release/talaria" >>"$GITHUB_ENV"
      - name: Install it and run a turn
        run: scripts/check-install wheel archive
      - name: Pack
        run: |
          scripts/release-archive dist
          pip wheel --wheel-dir dist ./python
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/talaria*
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum talaria* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes talaria* SHA256SUMS
