# Judges pull requests, answers `/tracker` commands and the merge queue, and keeps the trunk measured.
# Keep "kernel-tracker" in the file's name: that tells its jobs from your ordinary ones.
#
# No job here runs a fork's code, but a fork can edit this file. What holds it back is the repository's
# setting "Require approval for all external contributors". Read a fork's changes to .github/ before you
# approve its run.
name: Kernel Tracker

on:
  pull_request:
  issue_comment:
    types: [created]
  merge_group:
  workflow_run:
    # The status waits for these workflows alone. Put a backslash before any of * ? + ! [ ] in a name.
    workflows: [Kernel Tracker for forks, CI]
    types: [completed]
  push:
    branches: [main]
  # To go on with the trunk after it gave way, and to post what no event has announced.
  schedule:
    - cron: "7,37 * * * *"
  workflow_dispatch:

permissions: {}

env:
  TRACKER_PACKAGE: ${{ vars.TRACKER_PACKAGE || 'kernel-tracker' }}
  # A folder on the runner. More than one machine needs an s3:// address, or a folder that they share.
  TRACKER_STORE: ${{ vars.TRACKER_STORE || format('~/.local/share/kernel-tracker/{0}', github.repository) }}

jobs:
  # The only job that runs a pull request's code, so it never has a write token.
  measure:
    if: github.event.pull_request.head.repo.full_name == github.repository
    # A machine with your GPU, whose python3 has torch and whatever else your benchmarks import.
    runs-on: &runner [self-hosted, linux, gpu]
    timeout-minutes: 120
    permissions:
      contents: read
      pull-requests: read
    concurrency:
      group: kernel-tracker-${{ github.event.pull_request.number }}
      cancel-in-progress: true
    steps:
      - &install
        name: Install Kernel Tracker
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
        # Any verdict is a success here: the commit status carries it.
        run: |
          file="$RUNNER_TEMP/result.json"
          tracker pr --save "$file" ${RAY_HEAD:+--address "$RAY_HEAD"} || test -s "$file"
        env:
          GITHUB_TOKEN: ${{ github.token }}
          RAY_HEAD: ${{ vars.RAY_HEAD }}
          RAY_AUTH_TOKEN: ${{ secrets.RAY_AUTH_TOKEN }}
          AWS_ACCESS_KEY_ID: ${{ secrets.TRACKER_STORE_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.TRACKER_STORE_SECRET }}
      - uses: actions/upload-artifact@v7
        with:
          name: kernel-tracker
          path: |
            ${{ runner.temp }}/result.json
            ${{ runner.temp }}/result.json.html
          overwrite: true

  # It has a write token, so it checks out the default branch alone, and reads what was measured as data.
  # No concurrency group: that would drop waiting runs.
  report:
    needs: measure
    # Dependabot's own run has no key to a bucket, so a later run reports for it.
    if: >-
      !cancelled() && (
        (github.event.pull_request.head.repo.full_name == github.repository
          && !(github.actor == 'dependabot[bot]' && startsWith(vars.TRACKER_STORE, 's3://')))
        || (github.event.issue.pull_request && contains(github.event.comment.body, '/tra'))
        || github.event.workflow_run.event == 'pull_request'
        || (github.event.workflow_run.event == 'push'
          && github.event.workflow_run.head_branch != github.event.repository.default_branch)
        || github.event_name == 'merge_group'
        || github.event_name == 'schedule'
        || github.event_name == 'workflow_dispatch'
      )
    runs-on: *runner
    timeout-minutes: 30
    permissions:
      actions: write # to read jobs and results, and for `/tracker rerun`
      contents: read
      pull-requests: write
      statuses: write
    steps:
      - *install
      - &default-branch
        uses: actions/checkout@v7
        with:
          ref: ${{ github.event.repository.default_branch }}
          fetch-depth: 0
          persist-credentials: false
      - name: Report
        # Exit codes 1 and 3 are verdicts, which the commit status carries.
        run: tracker pr --refresh || case "$?" in 1 | 3) ;; *) exit 1 ;; esac
        env:
          GITHUB_TOKEN: ${{ github.token }}
          AWS_ACCESS_KEY_ID: ${{ secrets.TRACKER_STORE_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.TRACKER_STORE_SECRET }}

  # A fork's run may not post, so this says at once what the next report will put in a comment.
  fork:
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository
    runs-on: *runner
    timeout-minutes: 10
    permissions:
      contents: read
    steps:
      - *default-branch
      - name: Say why nothing is measured
        if: hashFiles('.github/workflows/kernel-tracker-forks.*') == ''
        run: |
          echo "::error::Code from a fork is not run on this project's GPU machine, so there is no verdict." \
            "A maintainer can open the change from a branch here, or comment '/tracker force <reason>'."
          exit 1

  trunk:
    needs: report
    if: >-
      !cancelled()
      && (github.event_name == 'push' || github.event_name == 'schedule' || github.event_name == 'workflow_dispatch')
    runs-on: *runner
    timeout-minutes: 60
    permissions:
      actions: read
      contents: read
      pull-requests: write # to tell the author of a slowdown
    concurrency:
      group: kernel-tracker-trunk
    steps:
      - *install
      # Its token stays in the clone until the job ends, because the schedule fetches.
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.event.repository.default_branch }}
          fetch-depth: 0
      - name: Measure, confirm and bisect
        # A runner takes one job at a time, so this stops within about a minute when another waits for it.
        run: tracker schedule --budget 30m --give-way ${RAY_HEAD:+--address "$RAY_HEAD"}
        env:
          GITHUB_TOKEN: ${{ github.token }}
          RAY_HEAD: ${{ vars.RAY_HEAD }}
          RAY_AUTH_TOKEN: ${{ secrets.RAY_AUTH_TOKEN }}
          TRACKER_WEBHOOK_URL: ${{ secrets.TRACKER_WEBHOOK_URL }}
          AWS_ACCESS_KEY_ID: ${{ secrets.TRACKER_STORE_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.TRACKER_STORE_SECRET }}
