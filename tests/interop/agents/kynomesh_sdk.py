"""An agent on the Kynomesh SDK, on its Unix sockets in the directory that it is given."""

import asyncio
import functools
import sys

from echo import Echo, card
from kynomesh import server
from kynomesh.server import _listener

directory = sys.argv[1]
# The SDK has no option for this path, and only root may write to its default.
_listener.write_server_info = functools.partial(
    _listener.write_server_info, path=f"{directory}/server-info"
)
asyncio.run(
    server.start(
        Echo(),
        card("public", "localhost:8088", "localhost:8089"),
        server.with_http_address(f"{directory}/broker-http.sock"),
        server.with_grpc_address(f"{directory}/broker-grpc.sock"),
    )
)
