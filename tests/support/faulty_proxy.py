"""An HTTP proxy between two loopback ports that delays, cuts and refuses.

Its log has a line for each request: the connection's number, method, target and bytes of answer.
"""

import argparse
import asyncio
import contextlib
import itertools
import random
import re
import ssl

parser = argparse.ArgumentParser()
parser.add_argument("port", type=int)
parser.add_argument("upstream", type=int)
parser.add_argument("log", type=argparse.FileType("a", 1))
parser.add_argument("--delay", type=float, default=0, help="seconds added to each request")
parser.add_argument("--faults", type=float, default=0, help="the share of requests that fail")
parser.add_argument("--refuse", default="$^", help="a pattern of targets that always fail")
parser.add_argument("--tls", help="a file with a certificate and its key")
options = parser.parse_args()
chance, numbers = random.Random(1), itertools.count()


async def read_message(reader, has_body=True):
    message = await reader.readuntil(b"\r\n\r\n")
    if has_body and b"transfer-encoding: chunked" in message.lower():
        return message + await reader.readuntil(b"\r\n0\r\n\r\n")
    length = re.search(rb"(?i)\ncontent-length: (\d+)", message)
    return message + await reader.readexactly(int(length[1]) if length and has_body else 0)


async def relay(reader, writer, from_store, to_store):
    number = next(numbers)
    while True:
        request = await read_message(reader)
        method, target = request[: request.index(b" HTTP/")].decode().split()
        fault = chance.choice([429, 500, 503, "cut"]) if chance.random() < options.faults else None
        fault = 503 if re.search(options.refuse, target) else fault
        await asyncio.sleep(options.delay)
        if isinstance(fault, int):
            answer = f"HTTP/1.1 {fault} No\r\ncontent-length: 0\r\n\r\n".encode()
        else:
            to_store.write(request)
            answer = await read_message(from_store, method != "HEAD")
        print(number, method, target, len(answer), file=options.log)
        writer.write(answer[: chance.randrange(len(answer))] if fault == "cut" else answer)
        await writer.drain()
        if fault == "cut":
            return


async def serve(reader, writer):
    from_store, to_store = await asyncio.open_connection(
        "127.0.0.1", options.upstream, limit=1 << 26
    )
    with contextlib.suppress(asyncio.IncompleteReadError, OSError):
        await relay(reader, writer, from_store, to_store)
    writer.close()
    to_store.close()


async def main():
    tls = options.tls and ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if tls:
        tls.load_cert_chain(options.tls)
    server = await asyncio.start_server(serve, "127.0.0.1", options.port, ssl=tls)
    await server.serve_forever()


asyncio.run(main())
