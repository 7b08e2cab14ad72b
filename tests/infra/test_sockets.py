import socket

import pytest

from soffit.config.errors import BadInputError
from soffit.infra.sockets import listen


def test_a_listener_sends_small_responses_at_once():
    with listen("127.0.0.1", 0, "") as listener:
        assert listener.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_a_busy_port_is_named_with_the_remedy():
    with listen("127.0.0.1", 0, "") as taken:
        port = taken.getsockname()[1]
        with pytest.raises(BadInputError, match=rf"127.0.0.1 port {port}: .*in use.*Try --port$"):
            listen("127.0.0.1", port, "Try --port")
