# Both ports are published on loopback only. nginx.conf puts TLS in front of them.
name: nextshot

x-server: &server
  image: nextshot
  environment:
    NEXTSHOT_TOKEN: ${NEXTSHOT_TOKEN:?set it to a long random secret}
    NEXTSHOT_SOURCE: ${NEXTSHOT_SOURCE:-}
    TZ: ${TZ:-UTC}
  volumes: [data:/data]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  init: true
  restart: unless-stopped

services:
  dashboard:
    <<: *server
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        TORCH_INDEX: ${TORCH_INDEX:-}
    command: [dashboard, /data/campaign, --host, 0.0.0.0]
    ports: ["127.0.0.1:8501:8501"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8501/_stcore/health')"]
      start_period: 1m

  service:
    <<: *server
    pull_policy: never
    command: [serve, /data/campaign, --host, 0.0.0.0]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
      start_period: 1m

volumes:
  data:
