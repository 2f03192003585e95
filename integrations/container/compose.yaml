# The service, and an agent whose only route is the service. docs/serve.md has the steps.
name: escrow

services:
  escrow:
    build: {context: ../.., dockerfile: integrations/container/Dockerfile, target: service}
    command: [serve, --listen, ":8418", --insecure-http]
    init: true
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:8418/readyz"]
      interval: 5s
    environment: # from your shell; the agent gets stand-ins
      - ANTHROPIC_API_KEY
      - OPENAI_API_KEY
    volumes: ["state:/state"]
    networks: [agents, world]

  agent:
    build: {context: ../.., dockerfile: integrations/container/Dockerfile, target: agent}
    init: true
    stdin_open: true
    tty: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      escrow: {condition: service_healthy}
    environment:
      ESCROW_SERVICE: http://escrow:8418
      ESCROW_TOKEN: ${ESCROW_TOKEN:-}
    # Not a folder of yours: what the agent writes to files is not judged until it pushes.
    volumes: ["work:/work"]
    networks: [agents]

networks:
  agents:
    internal: true
    # Or the agent could reach this machine's own ports. It needs Docker 28.
    driver_opts: {com.docker.network.bridge.gateway_mode_ipv4: isolated}
  world: {}

volumes:
  state: {}
  work: {}
