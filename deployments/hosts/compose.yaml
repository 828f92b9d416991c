# Both hosts of two-hosts.toml as containers. In this folder:
#
#     irispipe keys rig lab
#     docker compose up --build

x-irispipe: &irispipe
  build:
    context: ../..
    dockerfile_inline: |
      FROM python:3.13-slim
      COPY pyproject.toml README.md /src/
      COPY irispipe /src/irispipe
      COPY nodes /src/nodes
      RUN pip install --no-cache-dir /src
      ENTRYPOINT ["irispipe"]
  init: true
  working_dir: /work

services:
  rig:
    <<: *irispipe
    command: ["run", "two-hosts.toml", "--host", "rig"]
    volumes:
      - ./two-hosts.toml:/work/two-hosts.toml:ro
      - ./keys/rig.key:/work/keys/rig.key:ro
      - ./keys/lab.key:/work/keys/lab.key:ro
      - ./keys/rig.key_secret:/work/keys/rig.key_secret:ro
      - ./runs/rig:/work/runs
  lab:
    <<: *irispipe
    command: ["run", "two-hosts.toml", "--host", "lab"]
    volumes:
      - ./two-hosts.toml:/work/two-hosts.toml:ro
      - ./keys/rig.key:/work/keys/rig.key:ro
      - ./keys/lab.key:/work/keys/lab.key:ro
      - ./keys/lab.key_secret:/work/keys/lab.key_secret:ro
      - ./runs/lab:/work/runs
