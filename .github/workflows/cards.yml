# Runs on real cards. Each runner needs two or more, the vendor's software, Python 3, make and g++.
# Pull requests do not start it, since it runs the repository's code on someone's own machine.
name: Cards

on:
  workflow_dispatch:
    inputs:
      cards:
        description: Which runner to use
        type: choice
        options: [both, xpu, hpu]

permissions:
  contents: read

jobs:
  conformance:
    strategy:
      fail-fast: false
      matrix:
        cards: ${{ fromJSON(inputs.cards == 'both' && '["xpu", "hpu"]' || format('["{0}"]', inputs.cards)) }}
    runs-on: [self-hosted, linux, '${{ matrix.cards }}']
    concurrency: cards-${{ matrix.cards }}
    timeout-minutes: 60
    env:
      BACKEND: ${{ matrix.cards == 'xpu' && 'bkcl' || 'hccl' }}
      CARDS: ${{ matrix.cards }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: npm run build
      - name: Describe the host
        run: node dist/cli/main.js doctor
        continue-on-error: true
      # This fails with fewer than two cards, where the suite would only be skipped.
      - run: node dist/cli/main.js selftest --backend "$BACKEND" -n 2
      - run: npx vitest run "test/conformance/cards_$CARDS.test.ts"
      - run: node dist/cli/main.js bench all --backend "$BACKEND" --on-card
