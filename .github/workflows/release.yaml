name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        # The oldest images, since a binary needs a C library as new as the one it was built with.
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo test --profile dist --locked
      - name: Pack
        run: |
          binary=target/dist/brokerkeeper
          test "$($binary --version)" = "brokerkeeper ${GITHUB_REF_NAME#v}"
          mkdir -p pack/completions
          cp "$binary" LICENSE README.md pack
          for shell in bash zsh fish; do
            "$binary" completions "$shell" >"pack/completions/brokerkeeper.$shell"
          done
          "$binary" man pack/man1
          "$binary" schema >pack/schema.json
          tar --create --gzip --directory pack --file "brokerkeeper-$(uname -m)-linux.tar.gz" .
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: brokerkeeper-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum brokerkeeper-*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes brokerkeeper-*.tar.gz SHA256SUMS
