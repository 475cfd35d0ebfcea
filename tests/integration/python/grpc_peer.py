"""A gRPC server whose messages are plain bytes, and the calls that tests make to it. Usage: grpc_peer.py ROLE PORT …"""

import queue
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc

TIMEOUT = 10


def unary(request: bytes, context: grpc.ServicerContext) -> bytes:
    if request == b"fail":
        context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")
    if request == b"crash":
        context.abort(grpc.StatusCode.INTERNAL, "it broke")
    metadata = dict(context.invocation_metadata())
    context.set_trailing_metadata([("seen", f"{metadata.get('x-client')} {metadata.get('x-gateway')}")])
    return context.peer().encode() if request == b"peer" else request


def chat(requests: Iterator[bytes], _context: grpc.ServicerContext) -> Iterator[bytes]:
    try:
        yield b"hello"
        for request in requests:
            yield request.upper()
    finally:
        print("a chat ended", flush=True)


def serve(address: str) -> None:
    server = grpc.server(ThreadPoolExecutor(32))
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("test", {
        "Unary": grpc.unary_unary_rpc_method_handler(unary),
        "Limited": grpc.unary_unary_rpc_method_handler(unary),
        "Order": grpc.unary_unary_rpc_method_handler(unary),
        "Count": grpc.unary_stream_rpc_method_handler(lambda count, _: (b"x" * 1000 for _ in range(int(count)))),
        "Sum": grpc.stream_unary_rpc_method_handler(lambda pieces, _: b"%d" % sum(map(len, pieces))),
        "Chat": grpc.stream_stream_rpc_method_handler(chat),
    })])
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()


def status_of(channel: grpc.Channel, method: str, request: bytes = b"") -> str:
    call = channel.unary_unary(f"/test/{method}").future(request, timeout=TIMEOUT)
    return str(call.code().name)


def call_each_kind(channel: grpc.Channel) -> None:
    large = bytes(range(256)) * 10_000
    reply, call = channel.unary_unary("/test/Unary").with_call(large, timeout=TIMEOUT, metadata=[("x-client", "c")])
    print(reply == large, dict(call.trailing_metadata())["seen"], status_of(channel, "Unary", b"fail"))
    print(sum(map(len, channel.unary_stream("/test/Count")(b"3000", timeout=TIMEOUT))))
    print(channel.stream_unary("/test/Sum")(iter([b"x" * 1000] * 3000), timeout=TIMEOUT).decode())
    # Each side waits for the other's message, and the server speaks first.
    outbox: queue.Queue[bytes] = queue.Queue()
    replies = channel.stream_stream("/test/Chat")(iter(outbox.get, b""), timeout=TIMEOUT)
    for message in (b"one", b"two", b""):
        print(next(replies).decode(), end=" ")
        outbox.put(message)
    print(list(replies), replies.code().name)


def cancel(channel: grpc.Channel) -> None:
    outbox: queue.Queue[bytes] = queue.Queue()
    replies = channel.stream_stream("/test/Chat")(iter(outbox.get, b""))
    next(replies)
    replies.cancel()
    outbox.put(b"")
    print(status_of(channel, "Unary"))


def share(channel: grpc.Channel) -> None:
    method = channel.unary_unary("/test/Unary")
    calls = [method.future(b"peer", timeout=TIMEOUT) for _ in range(100)]
    print(len({call.result() for call in calls}))


def be_refused(channel: grpc.Channel) -> None:
    methods = ("Limited", "Limited", "Worded", "Guarded", "Denied", "Down", "Missing")
    print(*(status_of(channel, method) for method in methods))


def order(channel: grpc.Channel) -> None:
    method = channel.unary_unary("/test/Order")
    print(method.future(sys.argv[3].encode(), timeout=TIMEOUT, metadata=[("token", sys.argv[4])]).code().name)


if sys.argv[1] == "serve":
    serve(f"127.0.0.1:{sys.argv[2]}")
else:
    with grpc.insecure_channel(f"127.0.0.1:{sys.argv[2]}", [("grpc.enable_http_proxy", 0)]) as opened:
        {role.__name__: role for role in (call_each_kind, cancel, share, be_refused, order)}[sys.argv[1]](opened)
