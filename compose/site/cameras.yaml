# docs/reference/watch.md has every setting. Each ${NAME} is read from the file .env.
output: events.jsonl
snapshots:
  folder: snapshots
  keep: 2GB
mqtt:
  host: broker
  password: ${MQTT_PASSWORD}
cameras:
  drive:
    source: ${DRIVE_CAMERA}
    labels: [car, person, delivery van]
