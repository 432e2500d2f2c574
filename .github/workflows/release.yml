name: Release

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tarball:
    runs-on: ubuntu-22.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
          cache: npm
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
      - uses: ./.github/actions/gloo
      - run: PATH="$RUNNER_TEMP/bin:$PATH" npm run release
      - uses: actions/upload-artifact@v4
        with:
          name: tarball
          path: out/release/*.tgz
          if-no-files-found: error
