#!/bin/sh
# Starts heartbeat-writer in the background, and then becomes the gateway:
#
#   ENTRYPOINT ["entrypoint.sh"]
#   CMD ["your-gateway", "--its", "flags"]
#
# The gateway keeps its pid, user, streams and signals. It starts at
# once, whatever is wrong with the sidecar or the store. The price is that the
# sidecar dies with the container, too soon to report the gateway's exit: its tasks
# move when the container is started again, or else after 120 s. Nor can it restart
# a gateway that hangs. entrypoint-wrapper.sh is the other way round.
#
# The gateway also gets LUBDUB_SOCKET, which only its user and the sidecar's can connect to.
# It keeps NEO4J_*, and gets no other secret of lubdub's unless SIDECAR_ARGS has --pass-env NAME.
#
#   SIDECAR_USER   whom the sidecar runs as if this script is root. The default is nobody
#                  or, if the store is a file, root, since that file is root's. Naming root is
#                  refused. That user has to be able to read OpenClaw's file, and "auto" looks in its home.
#   SIDECAR_ARGS   more flags, split at spaces and with no quoting, such as: --openclaw-config auto
#   GATEWAY_GROUP  if the gateway changes its user: a group of that user's, which may connect too

say() { printf 'entrypoint: %s\n' "$*" >&2; }

give_up() {
	say "no heartbeats will be written: $*"
	exit
}

# Runs a command as $user, or as the caller if that is empty.
as_user() {
	if [ -z "$user" ]; then
		"$@"
	elif setpriv --help 2>&1 | grep -q -e --reuid; then # BusyBox's cannot change users
		setpriv --reuid "$user" --regid "$(id -g "$user")" --init-groups --no-new-privs "$@"
	else
		# shellcheck disable=SC2016 # the inner shell expands them
		su -m -s /bin/sh -c 'exec "$0" "$@"' -- "$user" "$@"
	fi
}

store_is_a_file() {
	[ -z "${NEO4J_URI:-}${NEO4J_PASSWORD:-}${NEO4J_PASSWORD_FILE:-}" ] &&
		{ [ -n "${LUBDUB_DB:-}" ] || [ -z "${LUBDUB_URL:-}" ]; }
}

leave_root() {
	user=${SIDECAR_USER:-nobody}
	uid=$(id -u -- "$user") || give_up "SIDECAR_USER names no user"
	[ "$uid" != 0 ] || give_up "SIDECAR_USER is root; name another user"
	HOME=$(getent passwd "$user" | cut -d: -f6) # where "--openclaw-config auto" looks
	export HOME

	[ -z "$socket_dir" ] || chown -- "$user" "$socket_dir"
	[ -z "${LUBDUB_LOCK_DIR:-}" ] || { mkdir -p -- "$LUBDUB_LOCK_DIR" && locks=$LUBDUB_LOCK_DIR/lubdub-$uid &&
		mkdir -m 700 -- "$locks" 2>/dev/null && chown -h -- "$user" "$locks"; }

	# Mounted secrets are often root's alone. The password goes in the environment, which ps does not show.
	if [ -z "${NEO4J_PASSWORD:-}" ] && [ -n "${NEO4J_PASSWORD_FILE:-}" ] && ! as_user test -r "$NEO4J_PASSWORD_FILE" &&
		password=$(cat -- "$NEO4J_PASSWORD_FILE" 2>/dev/null) && [ -n "$password" ]; then
		export NEO4J_PASSWORD="$password"
		unset NEO4J_PASSWORD_FILE
	fi
}

# A sidecar that stayed down would make a working gateway look dead, so a failed one is started again.
keep_sidecar_running() {
	trap '[ -z "$socket_dir" ] || rmdir -- "$socket_dir" 2>/dev/null' EXIT
	sidecar=$(command -v heartbeat-writer) || give_up "heartbeat-writer is not on PATH"
	user=
	uid=$(id -u) || give_up "cannot tell whether this is root"
	if [ "$uid" = 0 ] && { [ -n "${SIDECAR_USER:-}" ] || ! store_is_a_file; }; then
		leave_root
	fi
	# In a setgid folder, the sidecar opens its socket to the folder's group.
	[ -z "$socket_dir" ] || [ -z "${GATEWAY_GROUP:-}" ] || { chgrp -- "$GATEWAY_GROUP" "$socket_dir" && chmod 2710 "$socket_dir"; }

	set -f
	pause=1
	# shellcheck disable=SC2086 # SIDECAR_ARGS is a list
	until as_user "$sidecar" --watch-pid $$ ${SIDECAR_ARGS:-}; do
		say "heartbeat-writer ended with status $?; it starts again in $pause s"
		waited=0
		while [ $waited -lt $pause ]; do
			sleep 1 && kill -0 $$ 2>/dev/null || exit
			waited=$((waited + 1))
		done
		[ $pause -ge 32 ] || pause=$((pause * 2))
	done
}

# Sets $socket_dir to a new one for the socket. The folder of a LUBDUB_SOCKET that is already there is left as it is.
make_socket_folder() {
	if [ -z "${LUBDUB_SOCKET:-}" ]; then
		socket_dir=$(mktemp -d "${TMPDIR:-/tmp}/lubdub-XXXXXXXX") && export LUBDUB_SOCKET="$socket_dir/socket"
	else
		socket_dir=$(dirname -- "$LUBDUB_SOCKET")
		{ mkdir -p -- "$(dirname -- "$socket_dir")" && mkdir -m 700 -- "$socket_dir"; } 2>/dev/null || socket_dir=
	fi
}

if [ $# -eq 0 ]; then
	say "there is no command to run; usage: entrypoint.sh GATEWAY [ARGS...]"
	exit 2
fi

make_socket_folder
# Every step that can hang is in here. The outer subshell leaves the gateway no child to wait for.
(keep_sidecar_running </dev/null >&2 &)

passed=$(printf ' %s ' "${SIDECAR_ARGS:-}" | tr ',=' '  ')
for name in LUBDUB_TOKEN LUBDUB_READ_TOKEN LUBDUB_WEBHOOK LUBDUB_WEBHOOK_SECRET LUBDUB_PING; do
	case $passed in *" $name "*) continue ;; esac
	[ -n "$(printenv "$name")" ] || continue
	say "the gateway does not get $name; if it needs it, add --pass-env $name to SIDECAR_ARGS"
	[ "$name" != LUBDUB_TOKEN ] || export LUBDUB_WITHHELD_FOR_URL=1
	unset "$name"
done

exec "$@"
