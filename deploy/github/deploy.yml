# Copy this to .github/workflows/ in your agents' repository, and set there:
#
#   variable CHECK_REPOSITORY   OWNER/NAME of your copy of lubdub, which is not published
#   variable CHECK_REF          the tag or commit of it to build
#   variable MONITOR_URL        where the runner reaches the monitor, over https
#   secret LUBDUB_READ_TOKEN    the monitor's read-only token; CI needs no database password
#   secret CHECK_TOKEN          a token that can read that repository, if it is private
name: deploy

on:
  push:
    branches: [main]

permissions:
  contents: read

concurrency: deploy

jobs:
  deploy:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      LUBDUB_RELEASE: ${{ github.sha }}
    steps:
      - uses: actions/checkout@v5
        with:
          path: app

      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.CHECK_REPOSITORY }}
          ref: ${{ vars.CHECK_REF }}
          token: ${{ secrets.CHECK_TOKEN || github.token }}
          path: lubdub
          persist-credentials: false

      - uses: actions/setup-go@v6
        with:
          go-version-file: lubdub/go.mod
          cache-dependency-path: lubdub/go.sum

      - name: Build the check
        working-directory: lubdub
        run: go install ./cmd/failover-check

      # Your own step. It has to start the new agents with this LUBDUB_RELEASE.
      - name: Deploy
        working-directory: app
        run: ./deploy.sh "$LUBDUB_RELEASE"

      # 150 s outlasts both thresholds, so a release that beats once and then dies or hangs fails.
      # Add --idle-ok if idle agents do not poll for tasks.
      - name: Wait until the new release is healthy
        env:
          LUBDUB_READ_TOKEN: ${{ secrets.LUBDUB_READ_TOKEN }}
          MONITOR_URL: ${{ vars.MONITOR_URL }}
        run: failover-check --url "${MONITOR_URL:?}" --release "$LUBDUB_RELEASE" --wait 10m --stable-for 150s --require-monitor
