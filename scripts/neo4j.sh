#!/usr/bin/env bash
# Runs a real, throwaway Neo4j from its Maven jars, for tests and benchmarks.
set -euo pipefail

usage() {
	cat >&2 <<'USAGE'
Usage: eval "$(scripts/neo4j.sh start)"
       scripts/neo4j.sh stop|kill|restart|fetch

  start    start an empty server (or find the running one) and print its variables
  stop     stop the server and delete its data
  kill     end the server with SIGKILL and keep its data
  restart  start again with the same data, port and password
  fetch    only download the jars

  LUBDUB_TEST_NEO4J_HOME     the server's folder; each folder is a separate server
  LUBDUB_TEST_NEO4J_VERSION  5.26.30 (the default, Java 17+) or 2026.08.1 (Java 21+)
  LUBDUB_TEST_NEO4J_HEAP     the Java heap (default 1g); setting it also tunes Java for speed, not for a quick start

Exit status 3 means that Java, Maven or OpenSSL is missing.
USAGE
	exit 2
}

cache=${XDG_CACHE_HOME:-$HOME/.cache}/lubdub
version=${LUBDUB_TEST_NEO4J_VERSION:-5.26.30}
heap=${LUBDUB_TEST_NEO4J_HEAP:-1g}
home=${LUBDUB_TEST_NEO4J_HOME:-$cache/neo4j-server}
[[ $home == /* ]] || home=$PWD/$home
home=${home%/}
marker=$home/.lubdub-throwaway

say() { echo "neo4j.sh: $*" >&2; }
die() { say "$@" && exit 1; }
missing() { say "$@" && exit 3; }

java_major() {
	"$1" -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p'
}

# Sets jars, main_class and java for $version.
select_release() {
	local oldest candidate major
	case $version in
	5.*) oldest=17 main_class=org.neo4j.server.CommunityEntryPoint ;;
	20[0-9][0-9].*) oldest=21 main_class=org.neo4j.server.Neo4jCommunity ;;
	*) die "LUBDUB_TEST_NEO4J_VERSION is '$version'; use 5.26.30 or 2026.08.1" ;;
	esac
	jars=$cache/neo4j-$version-jars
	for candidate in "${JAVA_HOME:+$JAVA_HOME/bin/java}" "$(command -v java)" /usr/lib/jvm/*/bin/java; do
		[[ -x $candidate ]] || continue
		major=$(java_major "$candidate") || continue
		if ((${major:-0} >= oldest)); then
			java=$candidate
			return
		fi
	done
	missing "Neo4j $version needs Java $oldest or later; install it, or set JAVA_HOME"
}

fetch_jars() {
	[[ -d $jars/lib ]] && return
	command -v mvn >/dev/null || missing "downloading Neo4j needs Maven (mvn); install it"
	say "downloading Neo4j $version to $jars"
	mkdir -p "$jars"
	local work
	work=$(mktemp -d "$jars/download.XXXXXX")
	cat >"$work/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>neo4j-jars</artifactId><version>0</version>
  <dependencies>
    <dependency><groupId>org.neo4j</groupId><artifactId>neo4j</artifactId><version>$version</version></dependency>
  </dependencies>
</project>
POM
	if ! mvn --batch-mode --quiet --file "$work/pom.xml" -DincludeScope=runtime -DoutputDirectory="$work/lib" \
		-Dmdep.prependGroupId=true org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies >&2; then
		rm -rf "$work"
		die "Maven could not download Neo4j $version"
	fi
	# One rename, so that a download that is cut short or runs twice leaves no partial cache.
	mv "$work/lib" "$jars/" 2>/dev/null || [[ -d $jars/lib ]]
	rm -rf "$work"
}

# Succeeds, and sets pid, only if the recorded pid is still this folder's server: pids are reused.
running() {
	local command_line
	[[ -s $home/pid ]] || return 1
	pid=$(<"$home/pid")
	if [[ -d /proc/self ]]; then
		command_line=$(tr '\0' ' ' 2>/dev/null <"/proc/$pid/cmdline") || return 1
	else
		command_line=$(ps -ww -o args= -p "$pid") || return 1
	fi
	[[ $command_line == *" --home-dir=$home --config-dir="* ]]
}

# Sends the signal and waits for the end, with SIGKILL after 30 s.
end_server() {
	local deadline=$((SECONDS + 30))
	if running; then kill "-$1" "$pid" 2>/dev/null || true; fi
	while running; do
		if ((SECONDS > deadline)); then kill -KILL "$pid" 2>/dev/null || true; fi
		sleep 0.1
	done
	rm -f "$home/pid"
}

delete_home() {
	if [[ -e $marker ]]; then rm -rf "$home"; fi
}

create_home() {
	delete_home
	if [[ -d $home && -n $(ls -A "$home") ]]; then
		die "$home holds other files; set LUBDUB_TEST_NEO4J_HOME to a new or empty folder"
	fi
	mkdir -p "$home/conf" "$home/tls"
	chmod 700 "$home"
	touch "$marker"
	echo "$version" >"$home/version"
	openssl rand -hex 16 >"$home/password"
}

create_certificates() (
	cd "$home/tls"
	cat >openssl.cnf <<'CNF'
[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[server]
subjectAltName = DNS:localhost, IP:127.0.0.1
extendedKeyUsage = serverAuth
authorityKeyIdentifier = keyid
CNF
	{
		openssl req -config openssl.cnf -x509 -extensions ca -newkey rsa:2048 -nodes -sha256 -days 365 \
			-subj '/CN=lubdub test CA' -keyout ca.key -out ca.pem &&
			openssl req -config openssl.cnf -newkey rsa:2048 -nodes -subj /CN=localhost -keyout server.key -out server.csr &&
			openssl x509 -req -in server.csr -CA ca.pem -CAkey ca.key -set_serial 1 -sha256 -days 365 \
				-extfile openssl.cnf -extensions server -out server.pem
	} >openssl.log 2>&1 || die "cannot create certificates: $(<openssl.log)"
	rm ca.key
)

# Writes the configuration with a random port. The range lies below the ephemeral one,
# so no outgoing connection can take the port between a kill and a restart.
configure() {
	local port=$((20000 + RANDOM % 12000))
	echo "$port" >"$home/port"
	cat >"$home/conf/neo4j.conf" <<CONF
server.default_listen_address=127.0.0.1
server.bolt.enabled=true
server.bolt.listen_address=127.0.0.1:$port
server.bolt.advertised_address=127.0.0.1:$port
server.bolt.tls_level=OPTIONAL
server.http.enabled=false
server.https.enabled=false
server.memory.pagecache.size=256m
dbms.ssl.policy.bolt.enabled=true
dbms.ssl.policy.bolt.base_directory=tls
dbms.ssl.policy.bolt.private_key=server.key
dbms.ssl.policy.bolt.public_certificate=server.pem
dbms.ssl.policy.bolt.client_auth=NONE
dbms.security.auth_enabled=true
dbms.usage_report.enabled=false
db.tx_log.preallocate=false
CONF
	if [[ $version != 5.* ]]; then
		# Cypher 25 is what a packaged release starts with; discovery would broadcast on the network.
		printf '%s\n' db.query.default_language=CYPHER_25 server.fleet_discovery.enabled=false \
			dbms.fleet_manager.enabled=false >>"$home/conf/neo4j.conf"
	fi
}

set_password() {
	NEO4J_HOME=$home NEO4J_CONF=$home/conf "$java" -XX:TieredStopAtLevel=1 -cp "$jars/lib/*" \
		org.neo4j.cli.AdminTool dbms set-initial-password "$(<"$home/password")" >"$home/console.log" 2>&1 ||
		die_with_log "cannot set the password"
}

die_with_log() {
	tail -n 30 "$home/console.log" >&2
	die "$1; the log is $home/console.log"
}

# Starts the server and waits until it is ready. Fails if it ends first.
launch() {
	local package opens=() deadline=$((SECONDS + 180))
	for package in java.nio java.io sun.nio.ch java.util.concurrent; do
		opens+=("--add-opens=java.base/$package=ALL-UNNAMED")
	done
	# The optimising compiler takes a core for minutes, which pays off only in a benchmark.
	local quick=(-XX:TieredStopAtLevel=1 -XX:+UseSerialGC)
	# With a fixed set of compiler threads, a benchmark can tell their CPU time from the rest.
	if [[ ${LUBDUB_TEST_NEO4J_HEAP:-} ]]; then quick=(-server -XX:-UseDynamicNumberOfCompilerThreads); fi
	: >"$home/console.log"
	set -m # its own process group, so that it outlives this script and its terminal
	nohup "$java" "-Xmx$heap" "${quick[@]}" "${opens[@]}" -cp "$jars/lib/*" "$main_class" \
		"--home-dir=$home" "--config-dir=$home/conf" --console-mode </dev/null >>"$home/console.log" 2>&1 &
	local server=$!
	set +m
	echo "$server" >"$home/pid"
	trap 'end_server KILL; exit 130' INT TERM
	until grep -q ' Started\.' "$home/console.log"; do
		kill -0 "$server" 2>/dev/null || return 1
		if ((SECONDS > deadline)); then
			end_server KILL
			die_with_log "Neo4j was not ready after 180 s"
		fi
		sleep 0.2
	done
	trap - INT TERM
}

print_variables() {
	printf 'export LUBDUB_TEST_NEO4J_%s=%q\n' \
		URI "bolt://127.0.0.1:$(<"$home/port")" \
		PASSWORD "$(<"$home/password")" \
		CA "$home/tls/ca.pem" \
		HOME "$home"
}

start() {
	if running; then
		[[ $(<"$home/version") == "$version" ]] || die "Neo4j $(<"$home/version") is running in $home; stop it first"
		return
	fi
	select_release
	command -v openssl >/dev/null || missing "the test certificates need OpenSSL; install it"
	fetch_jars
	create_home
	create_certificates
	configure
	set_password
	local tries=1
	until launch; do
		if ((tries++ == 5)) || ! grep -q 'already in use' "$home/console.log"; then
			die_with_log "Neo4j did not start"
		fi
		configure
	done
}

restart() {
	[[ -e $marker ]] || die "there is no server in $home; use start"
	version=$(<"$home/version")
	select_release
	end_server TERM
	launch || die_with_log "Neo4j did not start"
}

(($# == 1)) || usage
case $1 in
start)
	start
	print_variables
	;;
restart)
	restart
	print_variables
	;;
stop | kill)
	[[ -e $marker ]] || exit 0
	end_server KILL # stop deletes the data, so a clean shutdown would only cost time
	if [[ $1 == stop ]]; then delete_home; fi
	;;
fetch)
	select_release
	fetch_jars
	;;
*) usage ;;
esac
