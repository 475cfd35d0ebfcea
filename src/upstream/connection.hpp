#pragma once

#include <memory>
#include <string>

#include "sluice/net/stream.hpp"
#include "sluice/upstream/protocol.hpp"

namespace sluice::upstream {

// What a connection leads to. A pool uses it to decide which requests may have the connection.
struct Peer {
  std::size_t server = 0;
  Endpoint endpoint;
  std::string tls_identity;  // This identifies the TLS settings, the server's name and any local address.
  std::string shown_address;
};

// A connection to one server, with the buffers that its requests reuse.
struct Connection {
  Connection(Stream connected, CodecFactory factory)
      : stream(std::move(connected)), codec_factory(factory), codec(factory()) {}

  Stream stream;
  const CodecFactory codec_factory;
  const std::unique_ptr<Codec> codec;
  Buffer input;
  std::string output;
  Response head;  // This is the head of the latest reply.
  std::uint64_t requests = 0;
  const Instant opened = Clock::now();

  Peer peer;
};

}  // namespace sluice::upstream
