"""torchrun, with its rendezvous store listening on loopback instead of on every interface."""

import socket
from typing import Any

from torch.distributed import TCPStore, run
from torch.distributed.elastic.rendezvous import static_tcp_rendezvous


def loopback_store(
    host: str, port: int, size: int, is_master: bool, *more: Any, **named: Any
) -> Any:
    if is_master:
        named["master_listen_fd"] = socket.create_server(("127.0.0.1", port)).detach()
    return TCPStore(host, port, size, is_master, *more, **named)


if __name__ == "__main__":
    static_tcp_rendezvous.TCPStore = loopback_store
    run.main()
