#!/bin/sh
# Puts the sidecar between OpenClaw's own service, under launchd or systemd, and its gateway:
#
#   sudo install openclaw-service.sh /usr/local/bin/
#   openclaw gateway install --wrapper /usr/local/bin/openclaw-service.sh --force
#   OPENCLAW_WRAPPER= openclaw gateway install --force    # to take it out again
#
# OpenClaw writes that service again at each update, and keeps its wrapper. The sidecar restarts a frozen gateway, and the
# service one that exits. Add lubdub's plugin too, and run the monitor apart, so that it can tell of a gateway that does not start.
#
# The service has a short PATH and none of your shell's variables, and with a wrapper it chooses no Node. If node, openclaw or
# heartbeat-writer is elsewhere, as under nvm, put its folder first. Export the store's variables too, unless it is the local file.
PATH=$HOME/.local/bin:/opt/homebrew/bin:/usr/local/bin:$PATH

# OpenClaw's other services can inherit the wrapper.
[ "${1:-}" = gateway ] || exec openclaw "$@"

# macOS deletes old files from the temporary folder, where the locks would be.
export LUBDUB_LOCK_DIR="${LUBDUB_LOCK_DIR:-$HOME/.local/state/lubdub}"

# The gateway's web page answers 200 on any path, so the text matters.
exec heartbeat-writer --openclaw-config auto --restart-hung \
	--probe "http://127.0.0.1:${OPENCLAW_GATEWAY_PORT:-18789}/healthz" --probe-text '"ok"' -- openclaw "$@"
