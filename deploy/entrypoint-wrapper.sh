#!/bin/sh
# Runs the gateway as heartbeat-writer's child:
#
#   USER your-user
#   ENTRYPOINT ["entrypoint-wrapper.sh"]
#   CMD ["your-gateway", "--its", "flags"]
#
# The sidecar outlives the gateway, so it releases the gateway's tasks at once and
# tells a planned stop from a crash, and it restarts a gateway that hangs. No trouble
# with the store stops the gateway. The price is that the sidecar is the container's first
# process: the gateway starts as the same user, ends if the sidecar is killed, and
# does not start if a flag is wrong. entrypoint.sh is the other way round.
#
# The gateway gets LUBDUB_SOCKET, a socket that only its own user can connect to.
# It keeps NEO4J_*, and gets no other secret of lubdub's unless SIDECAR_ARGS has --pass-env NAME.
#
#   SIDECAR_ARGS   more flags, split at spaces and with no quoting, such as: --openclaw-config auto
#                  To have a hung gateway only reported, add --restart-hung=false.
#   GATEWAY_GROUP  if the gateway changes its user: a group of that user's, which may connect too

say() { printf 'entrypoint: %s\n' "$*" >&2; }

if [ $# -eq 0 ]; then
	say "there is no command to run; usage: entrypoint-wrapper.sh GATEWAY [ARGS...]"
	exit 2
fi

if ! command -v heartbeat-writer >/dev/null; then
	say "no heartbeats will be written: heartbeat-writer is not on PATH"
else
	# In a setgid folder, the sidecar opens its socket to the folder's group.
	if [ -n "${GATEWAY_GROUP:-}" ] && [ -z "${LUBDUB_SOCKET:-}" ] && folder=$(mktemp -d "${TMPDIR:-/tmp}/lubdub-XXXXXXXX"); then
		chgrp -- "$GATEWAY_GROUP" "$folder" && chmod 2710 "$folder"
		export LUBDUB_SOCKET="$folder/socket"
	fi
	set -f
	# shellcheck disable=SC2086 # SIDECAR_ARGS is a list
	exec heartbeat-writer --restart-hung --pass-env NEO4J_PASSWORD,NEO4J_PASSWORD_FILE ${SIDECAR_ARGS:-} -- "$@"
fi

exec "$@"
