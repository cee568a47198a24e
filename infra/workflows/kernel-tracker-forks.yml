# Measures a fork's pull request once a maintainer has approved, with no secret and no write token.
# kernel-tracker.yml knows this workflow by its name and its file's, and posts its result.
#
# A fork can edit this file. What holds it back is the repository's setting "Require approval for all
# external contributors", so read a fork's changes to .github/ before you approve its run.
name: Kernel Tracker for forks

on: pull_request

permissions: {}

env:
  TRACKER_PACKAGE: ${{ vars.TRACKER_PACKAGE || 'kernel-tracker' }}

jobs:
  measure:
    if: github.event.pull_request.head.repo.full_name != github.repository
    # Give this environment required reviewers.
    environment: fork-gpu
    # Single-use machines, which cannot reach the store or the cluster.
    runs-on: [self-hosted, linux, gpu-for-forks]
    timeout-minutes: 120
    permissions:
      contents: read
      pull-requests: read
    concurrency:
      group: kernel-tracker-${{ github.event.pull_request.number }}
      cancel-in-progress: true
    steps:
      - name: Install Kernel Tracker
        # Not in the workspace, from which Python would import what an earlier job left there.
        working-directory: ${{ runner.temp }}
        # Once for each package, in an environment that sees python3's own packages and changes none.
        run: |
          key=$({ echo "$TRACKER_PACKAGE"; command -v python3; python3 -V; } | sha256sum | cut -c -16)
          home="$RUNNER_TOOL_CACHE/kernel-tracker/$key"
          if [ ! -x "$home/command/tracker" ]; then
            python3 -m venv --clear --without-pip "$home"
            python3 - > "$(echo "$home"/lib/python*/site-packages)/runner.pth" <<'END'
          import sys
          for folder in sys.path:
              if folder.endswith("-packages"):
                  print(f"import site; site.addsitedir({folder!r})")
          END
            "$home/bin/python" -m pip --version || "$home/bin/python" -m ensurepip
            "$home/bin/python" -m pip install --quiet "$TRACKER_PACKAGE"
            mkdir "$home/command"
            printf '#!/bin/bash\nexec %q -P -m tracker "$@"\n' "$home/bin/python" > "$home/command/tracker"
            chmod +x "$home/command/tracker"
          fi
          echo "$home/command" >> "$GITHUB_PATH"
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      - name: Measure
        run: tracker pr --save "$RUNNER_TEMP/result.json" || test -s "$RUNNER_TEMP/result.json"
        env:
          GITHUB_TOKEN: ${{ github.token }}
          TRACKER_STORE: ${{ runner.temp }}/store
      - uses: actions/upload-artifact@v7
        with:
          name: kernel-tracker
          path: |
            ${{ runner.temp }}/result.json
            ${{ runner.temp }}/result.json.html
          overwrite: true
