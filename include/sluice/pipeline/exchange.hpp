#pragma once

#include <array>
#include <cstdint>
#include <forward_list>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "sluice/base/address.hpp"
#include "sluice/base/arena.hpp"
#include "sluice/base/log.hpp"
#include "sluice/http/error.hpp"
#include "sluice/http/message.hpp"
#include "sluice/pipeline/handler.hpp"
#include "sluice/pipeline/template.hpp"
#include "sluice/pipeline/worker.hpp"

struct ssl_st;

namespace sluice {

class Buffer;
class ReplyTap;
class Stream;
struct Directive;
struct Route;
struct VirtualServer;

struct BodyPiece {
  std::string_view data;  // valid until the next read
  bool last = false;
  std::optional<Error> error;
};

struct ConnectionInfo {
  Endpoint remote;
  Endpoint local;
  std::string remote_text;
  std::uint64_t number = 0;
  std::uint64_t requests = 0;
  ssl_st* tls = nullptr;
  bool lacks_tls = false;    // though its address is for TLS
  std::string client_check;  // names the rules by which the handshake checked the client; empty if it did not
};

// The client as the configuration sees it, which the real-address directives change.
struct ClientAddress {
  IpAddress address;
  std::uint16_t port = 0;
  std::string_view text;
};

// A client's connection, once it has left HTTP.
struct RawClient {
  Stream& stream;
  Buffer& input;  // what has arrived already
};

// A subrequest's whole reply.
struct Captured {
  int status = 0;
  std::vector<std::pair<std::string, std::string>> fields;
  std::string body;
  bool is_truncated = false;  // it broke off, or passed Exchange::largest_whole_body
};

// Where a request's body comes from and its reply goes.
class Transport {
 public:
  virtual ~Transport() = default;
  virtual Task<BodyPiece> read_body() = 0;
  // The first call writes the head too. False once the client has gone.
  virtual Task<bool> write(std::string_view piece, bool last) = 0;
  virtual void cancel_if_client_leaves(bool cancels) = 0;
  virtual std::optional<RawClient> take_over() { return std::nullopt; }
};

// One request and its reply. It belongs to one worker, and pins its configuration until it has been logged.
class Exchange {
 public:
  // The most that read_whole_body() holds, whatever client_max_body_size allows.
  static constexpr std::size_t largest_whole_body = 16 * 1024 * 1024;

  explicit Exchange(Transport& transport) : transport_(transport) {}
  ~Exchange() { reset(); }

  // Replying. Headers already added to `response` are kept.
  Verdict respond(int status, std::string_view body, std::string_view content_type = {});
  Verdict respond_data(const nlohmann::json& data, int status = 200);
  // The same, for data that is JSON text already.
  Verdict respond_data_text(std::string_view text, int status = 200);
  // A location that starts with "/" is made absolute, unless absolute_redirect is off.
  Verdict redirect(int status, std::string_view location);
  // From "/docs" to "/docs/", with the query.
  Verdict redirect_to_folder();
  Verdict fail(const Error& cause);
  // 405, naming the methods that are allowed.
  Verdict refuse_method(std::string_view allowed);
  // Fails with the status's standard phrase.
  Verdict fail(int status);
  // For a hook on the reply's head: fails with this status instead, and drops whatever the handler goes on to send.
  void replace_reply(int status);
  // Readies a 200 whose length is not known, for stream().
  void begin_stream(std::string_view content_type) {
    respond(200, "", content_type);
    response.content_length.reset();
  }
  // Sends a reply piece by piece; the first call sends `response`'s head. False once the client has gone.
  Task<bool> stream(std::string_view piece, bool last);
  bool head_sent() const { return head_sent_; }
  // For after a 101 has been streamed. The connection closes when the handler ends. Absent in a subrequest.
  std::optional<RawClient> take_over() { return transport_.take_over(); }
  // The media type that `types` gives the URI's extension, or else `default_type`.
  std::string_view type_by_extension() const;

  // Starts again at the server's rewrite phase, with "/path?query", or goes straight to "@name".
  Verdict redirect_internally(std::string_view target);
  // The same, for a path that is already decoded and may hold a "?".
  Verdict redirect_internally(std::string_view uri, std::string_view args);
  // Whether `error_page` would replace a stock reply of this status.
  bool has_error_page(int status) const;
  // Whether a named error page may be given this request, and so its body, a second time.
  bool may_be_replayed() const;

  // The request's body, for one reader. A body that was read whole comes again as one piece.
  Task<BodyPiece> read_body();
  Task<std::optional<Error>> read_whole_body();
  std::optional<std::string_view> whole_body() const;
  // For a body that has been read whole.
  void replace_body(std::string body);
  // Whether a second reader would miss some of it.
  bool body_is_spent() const { return body_is_spent_; }
  // Whether read_whole_body() has taken some of it and not finished, so that no reader can have it whole.
  bool body_is_lost() const { return body_is_lost_; }

  // From here on, a client that closes its connection cancels the handler's task, unless `is_seen_through`.
  void cancel_if_client_leaves() {
    if (!is_seen_through && !is_in_script_) transport_.cancel_if_client_leaves(true);
  }
  // A script's steps belong together, so the client's leaving does not cancel the request while one runs.
  void set_in_script(bool is_in_script) {
    if ((is_in_script_ = is_in_script)) transport_.cancel_if_client_leaves(false);
  }

  // Runs a bodiless GET through rewrite and content, with this request's headers and variables, and drops the
  // reply's body. The result lasts as long as this request, and is null if subrequests nest too deeply.
  Task<Exchange*> subrequest(std::string_view uri);

  // Runs a GET of "/path?query" likewise, but with variables of its own, and keeps the reply. `prepare` may change the
  // request first. Absent if subrequests nest too deeply.
  Task<std::optional<Captured>> capture(std::string_view uri, std::function<void(Exchange&)> prepare);

  const Exchange& outermost() const { return parent ? parent->outermost() : *this; }

  // The decoded value of a parameter of the query. Throws BadInput if it is repeated with another value.
  std::optional<std::string> query(std::string_view name) const;

  // A feature's state for this request, at most one of each type.
  template <class T>
  T* find() const {
    for (const Attachment& attachment : attachments_) {
      if (attachment.type == &type_tag<T>) return static_cast<T*>(attachment.object);
    }
    return nullptr;
  }
  template <class T>
  T& state() {
    if (T* existing = find<T>()) return *existing;
    T* object = new (arena.allocate(sizeof(T), alignof(T))) T{};
    attachments_.push_back({&type_tag<T>, object, [](void* erased) { static_cast<T*>(erased)->~T(); }});
    return *object;
  }

  Value assigned(const Variable& variable) const;
  void assign(const Variable& variable, std::string_view value);

  template <class T>
  T& local(PerWorker<T> handle) const {
    return worker->get(handle);
  }

  std::string_view absolute_url(std::string_view location);
  // The location that it is in, or else its server.
  const Directive& block() const;
  std::string_view id() const;
  // To the location's error log, with the client, the request line and the request's id.
  void log(Level level, std::string_view message) const;

  // Makes it ready for the next request, keeping its storage.
  void reset();

  Arena arena;
  Request request;
  Response response;
  Headers hidden_fields;  // of an upstream's reply, which the client does not get
  std::array<std::string_view, 10> captures;
  std::optional<Error> error;  // why the gateway refused or abandoned the request
  ClientAddress client;
  Instant started;
  std::uint64_t bytes_received = 0;
  std::uint64_t bytes_sent = 0;
  std::uint64_t body_bytes_sent = 0;
  bool may_enter_internal_locations = false;
  Sources checked_by = 0;        // the kinds of authentication and script that have let it pass
  bool is_seen_through = false;  // something besides the client depends on the outcome
  bool was_forwarded = false;    // so a backend or a script may have acted on it; an error page starts afresh
  bool is_order = false;         // so it is never sent twice, nor answered from a cache
  std::string_view answered_by;  // the directive that made the reply; empty if an upstream did

  // How a backend dealt with the request.
  struct Outcome {
    int status = 0;
    bool broke_off = false;  // so the status is the gateway's own
  };
  // Absent if it was not forwarded.
  std::optional<Outcome> outcome() const;

  // Where the request has been sent, for the phase cursor.
  struct Detours {
    std::string_view named_location;
    bool restarts = false;
    bool in_error_page = false;
    bool subrequest_wrote = false;           // one that was not a GET or HEAD reached a backend
    std::optional<Outcome> earlier_outcome;  // before an error page or an X-Accel-Redirect took over
    bool is_probe = false;                   // so it has no access phase, and stops short of the content
    int status = 0;                          // replaces that of the error page's own reply
    int redirects = 0;                       // internal ones, so far
  };
  Detours detours;

  Worker* worker = nullptr;
  const ConnectionInfo* connection = nullptr;
  const VirtualServer* server = nullptr;
  const Route* route = nullptr;
  Exchange* parent = nullptr;  // of a subrequest
  bool is_captured = false;    // a subrequest from capture()

 private:
  friend class ReplyTap;

  Task<bool> send(std::string_view piece, bool last);
  // False if subrequests nest too deeply.
  bool beget(Exchange& inner, std::string_view uri);

  struct Attachment {
    const void* type;
    void* object;
    void (*destroy)(void*);
  };
  template <class T>
  static inline char type_tag = 0;

  Transport& transport_;
  std::vector<Attachment> attachments_;
  std::vector<std::pair<const Variable*, std::string_view>> assignments_;
  // The current body comes first. Those that it replaced stay, since variables may hold views of them.
  std::forward_list<std::string> whole_bodies_;
  mutable std::string id_;
  ReplyTap* tap_ = nullptr;
  bool head_sent_ = false;  // as the handler sees it, though a tap may hold it back
  bool head_written_ = false;
  bool body_is_spent_ = false;
  bool body_is_lost_ = false;
  bool is_in_script_ = false;
  bool reply_is_replaced_ = false;
};

}  // namespace sluice
