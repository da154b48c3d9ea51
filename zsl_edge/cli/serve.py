"""`zsl-edge serve`."""

import logging
import os
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from zsl_edge.api.classifier import Classifier
from zsl_edge.api.encoder import Encoder
from zsl_edge.cli.hangups import Hangups
from zsl_edge.cli.options import taking
from zsl_edge.cli.terminal import say
from zsl_edge.serve.limits import DECODING_BYTES, DECODING_VARIABLE, QUEUED_REQUESTS
from zsl_runtime.backends.wheels import require_extra
from zsl_runtime.core.declarations import Limits, Option
from zsl_runtime.core.display import counted, parse_size
from zsl_runtime.core.progress import log, show_stages
from zsl_runtime.encoders.in_workers import WORKERS_VARIABLE
from zsl_runtime.media.memory import decoding_memory, return_large_blocks
from zsl_runtime.pipeline.options import LabelOptions, ModelOptions, Options

EXAMPLES = """Examples:

zsl-edge serve

curl localhost:8000/classify -F image=@photo.jpg -F label=cat -F label=dog

ZSL_EDGE_TOKEN=SECRET zsl-edge serve --host 0.0.0.0 --classes labels.txt

Ctrl-C and SIGTERM finish the requests that are under way, and the exit status is then 0. If the device
stops working or the bundle is replaced, it is 2. SIGHUP reads the labels and examples again.
"""

_SERVER = "Server"
_MODULES = ["cachetools", "fastapi", "fastapi_offline", "prometheus_client", "python_multipart", "uvicorn"]


def serve(
    *,
    host: Annotated[
        str, Option(_SERVER, "ADDRESS"), "Where to listen. Beyond loopback it needs ZSL_EDGE_TOKEN."
    ] = "127.0.0.1",
    port: Annotated[int, Option(_SERVER, "N", Limits(0, 65535)), "0 takes any free one."] = 8000,
    queue: Annotated[
        int, Option(_SERVER, "N", Limits(1)), "Requests to hold at once. More are refused with 503."
    ] = QUEUED_REQUESTS,
    options: Annotated[Options, taking(LabelOptions, ModelOptions)],
) -> None:
    """Classify and embed uploaded photos over HTTP, with a page at / to try it.

    A request may bring its own labels and options. Those given here are the defaults.

    If ZSL_EDGE_TOKEN is set, requests need the header "Authorization: Bearer TOKEN".
    """
    require_extra("serve", *_MODULES)
    from zsl_edge.serve.access import configured_token
    from zsl_edge.serve.classifiers import Classifiers
    from zsl_edge.serve.listening import listen, url_of
    from zsl_edge.serve.server import Server
    from zsl_edge.serve.service import Service

    defaults = _with_labels_read(options)  # slips are caught before the model is loaded, or downloaded
    token = configured_token()
    return_large_blocks()
    size = os.environ.get(DECODING_VARIABLE)
    decoding_memory.limit = parse_size(size, DECODING_VARIABLE) if size else DECODING_BYTES
    os.environ.setdefault(WORKERS_VARIABLE, "0")  # a GPU's worker processes would decode outside that limit
    with Hangups() as hangups, listen(host, port, token) as listener:
        # With windows, requests for tags share the others' image encoder.
        model = Encoder(**options.keywords(ModelOptions), windows=True)
        model.warm_up()
        service = Service(Classifiers(model, defaults), queue)
        server = Server(service, token)

        def reload() -> str:
            service.classifiers = classifiers = Classifiers(model, _with_labels_read(options))
            return _labels_of(classifiers.default)

        hangups.answer(reload)
        with suppress(KeyboardInterrupt):  # uvicorn passes the signal on, once it has finished
            say(
                f"{model.description}; {_labels_of(service.classifiers.default)}.",
                f"Serving at {url_of(listener)} until Ctrl-C{', to those with the token' if token else ''}.",
            )
            show_stages(None)  # progress and notes on a request's labels are not for the server's log
            log.setLevel(logging.WARNING)
            server.run([listener])
    if service.fault:
        raise service.fault


def _with_labels_read(options: Options) -> Options:
    """No request then reads the label file, which may be half edited."""
    request = options.request()
    lines = tuple(line for label in request.labels for line in label.lines)
    return replace(options, classes=None, labels=lines or None, prompts=tuple(request.prompts))


def _labels_of(default: Classifier | None) -> str:
    return counted(len(default.labels), "label") if default else "each request brings its labels"
