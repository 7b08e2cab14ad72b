"""Opens the ports that Soffit's servers listen on."""

import socket

from ..config.errors import BadInputError


def listen(host: str, port: int, remedy: str) -> socket.socket:
    """Open a listening IPv4 or IPv6 socket, or raise an error whose message ends with `remedy`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        message = f"Cannot listen on {host} port {port}: {error.strerror}. {remedy}"
        raise BadInputError(message) from error
    # Accepted sockets inherit this option. Without it, each small response waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
