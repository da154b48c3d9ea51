"""How much a request, and all requests together, may ask for. docs/reference/http.md states each."""

REQUEST_BYTES = REPLY_BYTES = 64_000_000
REQUEST_PIXELS = 500_000_000
IMAGES = 256  # in a request, each counted once for each region
TEXTS = 2_000  # in a request: its texts, or its labels times its prompts
TEXT_CHARACTERS = 500

QUEUED_REQUESTS = 64
QUEUED_IMAGES = 2_048
QUEUED_TEXTS = 10_000
FEW_TEXTS = 100  # a list this short is not counted there, so that long lists cannot shut it out
QUEUED_BYTES = 128_000_000
DECODING_BYTES = 400_000_000  # for all pictures that are being decoded, and so for any one
DECODING_VARIABLE = "ZSL_EDGE_DECODING_MEMORY"  # gives another size

CONNECTIONS = 2_048
UPLOAD_SECONDS, PAUSE_SECONDS = 60, 10
UNREAD_REPLY_SECONDS = 30
