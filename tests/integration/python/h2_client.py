"""Posts 50 bodies at once on one connection to an echoing route, within the default flow-control windows."""

import socket
import sys

import h2.connection
import h2.events

STREAMS = 50


def main() -> None:
    connection = h2.connection.H2Connection()
    connection.initiate_connection()
    bodies = {2 * i + 1: bytes([i]) * (1 + 5000 * i) for i in range(STREAMS)}
    unsent = dict(bodies)
    replies = dict.fromkeys(bodies, b"")
    for stream in bodies:
        connection.send_headers(stream, [(":method", "POST"), (":scheme", "http"), (":authority", "a"), (":path", "/")])
    ended = 0
    with socket.create_connection(("127.0.0.1", int(sys.argv[1])), timeout=10) as peer:
        while ended < STREAMS:
            for stream in bodies:
                while unsent[stream] and (room := min(connection.local_flow_control_window(stream), 16384)):
                    piece, unsent[stream] = unsent[stream][:room], unsent[stream][room:]
                    connection.send_data(stream, piece, end_stream=not unsent[stream])
            peer.sendall(connection.data_to_send())
            if not (received := peer.recv(1 << 16)):
                break
            for event in connection.receive_data(received):
                if isinstance(event, h2.events.DataReceived):
                    replies[event.stream_id] += event.data
                    connection.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                ended += isinstance(event, h2.events.StreamEnded)
    print(f"{sum(replies[stream] == bodies[stream] for stream in bodies)} of {STREAMS} replies are right")


main()
