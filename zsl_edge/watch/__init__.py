"""`zsl-edge watch`: a site's cameras, each with its labels, to a file, an MQTT broker and a webhook."""
