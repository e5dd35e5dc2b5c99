# The node and the worklist, with the settings in /etc/mamip/node.toml. docs/how-to/department.md has the steps.
name: mamip

x-mamip: &mamip
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  # On the host's network, both see their callers' true addresses, which the settings and the limits on guessing go by.
  network_mode: host
  restart: unless-stopped
  init: true
  volumes:
    - /etc/mamip:/etc/mamip:ro
    - results:/var/lib/mamip

services:
  node:
    <<: *mamip
    command: [serve, --config, /etc/mamip/node.toml]
  worklist:
    <<: *mamip
    command: [open, --config, /etc/mamip/node.toml, --no-browser]

volumes:
  results:
