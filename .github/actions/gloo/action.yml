name: Gloo's source
description: Caches Gloo's source for the build. It comes from Debian, and the runners are Ubuntu.

runs:
  using: composite
  steps:
    - shell: bash
      run: |
        mkdir -p "$HOME/.cache"
        docker run --rm --user "$(id -u):$(id -g)" --env XDG_CACHE_HOME=/cache \
          --volume "$HOME/.cache:/cache" --volume "$PWD:/checkout" \
          node:22-bookworm node /checkout/scripts/gloo.mjs
