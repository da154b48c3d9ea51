# `zsl-edge watch` beside an MQTT broker. docs/guide/containers.md says how to start it.
name: zsl-edge

services:
  watch:
    build:
      context: ..
      dockerfile: Containerfile
    command: [watch, cameras.yaml, --port=8080, --host=0.0.0.0]
    user: ${SITE_OWNER:-1000:1000}
    env_file: .env
    environment:
      ZSL_EDGE_TOKEN: ${ZSL_EDGE_TOKEN:?set it in the file .env}
    ports: ["127.0.0.1:8080:8080"]
    volumes:
      - ./site:/data:z
      - cache:/cache
    depends_on: [broker]
    restart: unless-stopped

  broker:
    image: eclipse-mosquitto:2
    user: mosquitto
    environment:
      MQTT_PASSWORD: ${MQTT_PASSWORD:?set it in the file .env}
    command:
      - sh
      - -ec
      - |
        rm -f /tmp/passwords
        mosquitto_passwd -b -c /tmp/passwords zsl-edge "$$MQTT_PASSWORD"
        exec mosquitto -c /mosquitto/config/mosquitto.conf
    ports: ["1883:1883"]
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro,z
      - broker:/mosquitto/data
    restart: unless-stopped

volumes:
  broker:
  cache:
