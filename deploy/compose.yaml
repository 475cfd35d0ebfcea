# Three gateways that share one Redis, on ports 8081 to 8083 of this machine.
x-gateway: &gateway
  build: ..
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    ADMIN_TOKEN: ${ADMIN_TOKEN:?set ADMIN_TOKEN to a secret of your own}
  volumes: ["./compose.conf:/etc/sluice/sluice.conf:ro"]
  stop_grace_period: 30s
  restart: unless-stopped
  depends_on: [redis]

services:
  gateway-1:
    <<: *gateway
    hostname: gateway-1
    ports: ["127.0.0.1:8081:8080"]
  gateway-2:
    <<: *gateway
    hostname: gateway-2
    ports: ["127.0.0.1:8082:8080"]
  gateway-3:
    <<: *gateway
    hostname: gateway-3
    ports: ["127.0.0.1:8083:8080"]
  redis:
    image: redis:7
    command: [redis-server, --appendonly, "yes", --maxmemory, 512mb, --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    restart: unless-stopped

volumes:
  redis:
