#pragma once

#include <string_view>

#include "sluice/net/file.hpp"

namespace sluice {

class Exchange;
class ReplyWriter;

// Part of a reply's body.
struct Piece {
  std::string_view data;  // The data is valid until the write has ended.
  bool flush = true;      // This is false only if more follows at once, so a filter may hold the piece until then.
  bool last = false;
};

// Takes a reply piece by piece, one write at a time. The first write also commits the head, which is in
// Exchange::response. A write gives false once the client has gone.
class ReplySink {
 public:
  virtual ~ReplySink() = default;
  virtual Task<bool> write(Piece piece) = 0;
  // The default reads the file and passes it to write(). Throws FileError.
  virtual Task<bool> write_file(FileRange range, bool last);
  // Copies whatever a waiting write() has yet to send, so that its piece need not stay valid. Only the sinks after the
  // reply buffer are asked to.
  virtual void copy_pending_output() {}
};

// The order in which filters see a reply.
enum class FilterStage {
  capture,    // The cache keeps the reply as the content made it.
  commit,     // A sale or an invalidation is settled before the client can learn the outcome.
  range,      // The parts that the client has asked for are cut out.
  headers,    // Header fields are added, changed and removed.
  transform,  // The body's text is changed.
  encode,     // The body is compressed.
};

// One reply's link in the filter chain. Make it with Exchange::make(), so that it lasts as long as the request.
class BodyFilter : public ReplySink {
 protected:
  // The rest of the chain. Later filters do not see the head until this is first called.
  ReplySink& next();

 private:
  friend class ReplyWriter;

  ReplyWriter* writer_ = nullptr;
  ReplySink* next_ = nullptr;
  std::size_t next_route_filter_ = 0;
  FilterStage stage_ = FilterStage::capture;
};

// A route's filter. It is immutable and shared by all workers.
class ReplyFilter {
 public:
  virtual ~ReplyFilter() = default;
  // Called once for each reply, before the head is sent, and may change Exchange::response. A filter that changes the
  // body's size must reset its content_length. Returns null to leave the body alone.
  virtual BodyFilter* open(Exchange& exchange) const = 0;
  // Whether a filter of the transform or encode stage would change the body whose head is in Exchange::response.
  virtual bool changes_body(Exchange& /*exchange*/) const { return true; }
};

// A filter that changes only the head.
class HeaderFilter : public ReplyFilter {
 public:
  BodyFilter* open(Exchange& exchange) const final {
    filter_head(exchange);
    return nullptr;
  }

 private:
  virtual void filter_head(Exchange& exchange) const = 0;
};

}  // namespace sluice
