# The configuration for compose.yaml. Its secrets come from the environment.
version: 1

server:
  origin: http://auth.anonpass.localhost:8400
  name: The Daily

gateway:
  origin: http://gateway.anonpass.localhost:8401
  server: http://auth.anonpass.localhost:8400
  sites:
    - name: The Daily
      label: www
      url: https://www.daily.example/

listen:
  server: { host: 0.0.0.0 }
  gateway: { host: 0.0.0.0 }
  admin: { host: 0.0.0.0 }

store:
  redis: !env ANONPASS_REDIS

keys:
  master: !env ANONPASS_MASTER
  adminToken: !env ANONPASS_ADMIN_TOKEN
