# Neo4j, a monitor and one sample agent. From the top of a clone:
#
#   export NEO4J_PASSWORD=$(openssl rand -hex 16) LUBDUB_TOKEN=$(openssl rand -hex 32)
#   export LUBDUB_WEBHOOK=https://ntfy.sh/my-topic    # if you want alerts
#   docker compose -f deploy/compose.yaml up --build --wait
#   docker compose -f deploy/compose.yaml exec monitor lubdub task add "Count these words" --to writer
#
# Keep the password: Neo4j takes it only when its volume is new.
name: lubdub

x-lubdub: &lubdub
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on: [neo4j] # started is enough: the programs wait for the store

x-store: &store
  NEO4J_URI: bolt://neo4j:7687
  NEO4J_PASSWORD: ${NEO4J_PASSWORD:?choose a password of at least 8 characters}

services:
  neo4j:
    image: neo4j:5.26
    restart: unless-stopped
    environment:
      NEO4J_AUTH: neo4j/${NEO4J_PASSWORD:?choose a password of at least 8 characters}
    ports:
      - 127.0.0.1:7474:7474
      - 127.0.0.1:7687:7687
    volumes:
      - neo4j:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:7474"]
      interval: 10s
      start_period: 2m

  monitor:
    <<: *lubdub
    environment:
      <<: *store
      LUBDUB_TOKEN: ${LUBDUB_TOKEN:?make one with openssl rand -hex 32}
      LUBDUB_READ_TOKEN: ${LUBDUB_READ_TOKEN:-}
      LUBDUB_WEBHOOK: ${LUBDUB_WEBHOOK:-}
      LUBDUB_PING: ${LUBDUB_PING:-}
    volumes:
      - locks:/var/lib/lubdub
    ports:
      - 127.0.0.1:8000:8000

  # Counts each task's words. Put your own agent after the first "--".
  writer:
    <<: *lubdub
    command: [heartbeat-writer, --agents, writer, --restart-hung, --listen, "127.0.0.1:8081", --, lubdub, work, writer, --, wc, -w]
    environment:
      <<: *store
      LUBDUB_RELEASE: ${LUBDUB_RELEASE:-}
    # Locks outlive a restart here, so the tasks of a killed container move at once. Replicas can share it.
    volumes:
      - locks:/var/lib/lubdub
    # Docker's 10 s would cut the 20 s drain short, and leave the exit unreported.
    stop_grace_period: 45s
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8081/healthz"]

volumes:
  neo4j:
  locks:
