# Copy to .github/workflows/snapshot.yml. It stores no secret: see docs/guides/hub-accounts.md for the hub's side.
name: snapshot

on:
  push:
    branches: [main]

permissions:
  contents: read
  id-token: write

env:
  FORKD_HUB_URL: https://hub.example.com
  # Where you keep the tarball that `npm pack` made.
  FORKD_PACKAGE: https://downloads.example.com/forkd.tgz

jobs:
  snapshot:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Install
        run: |
          sudo apt-get update
          sudo apt-get install -y libslirp0
          sudo setfacl -m "u:$USER:rw" /dev/kvm
          npm install -g "$FORKD_PACKAGE"
      - name: Bake
        run: forkd build forkd.toml --tag app
      - name: Push
        run: |
          forkd login --ci
          forkd push --tag app "team/app:$GITHUB_SHA"
