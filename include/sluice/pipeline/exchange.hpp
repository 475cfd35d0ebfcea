#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "sluice/base/arena.hpp"
#include "sluice/base/log.hpp"
#include "sluice/pipeline/exchange_parts.hpp"
#include "sluice/pipeline/handler.hpp"
#include "sluice/pipeline/reply_writer.hpp"
#include "sluice/pipeline/request_body.hpp"
#include "sluice/pipeline/worker.hpp"

namespace sluice {

struct Directive;

// One request and its reply. It belongs to one worker, and pins its configuration until it has been logged.
class Exchange {
 public:
  explicit Exchange(ClientStream& stream) : stream_(stream) {}
  Exchange(const Exchange&) = delete;
  ~Exchange() { reset(); }

  // These make the reply, and keep the header fields that `response` has already.
  Verdict respond(int status, std::string_view text, std::string_view content_type = {});
  Verdict respond_data(const nlohmann::json& data, int status = 200);
  // Responds with data that is already JSON text.
  Verdict respond_data_text(std::string_view text, int status = 200);
  // Prepares a 200 of unknown length, whose body the handler then writes to `reply`.
  void begin_stream(std::string_view content_type) {
    respond(200, "", content_type);
    response.content_length.reset();
  }
  // A location that starts with "/" is made absolute, unless absolute_redirect is off.
  Verdict redirect(int status, std::string_view location);
  // Redirects from "/docs" to "/docs/", with the query.
  Verdict redirect_to_folder();
  Verdict fail(const Error& cause);
  // Fails with the status's standard phrase.
  Verdict fail(int status);
  // Gives an error's default page as HTML if the client prefers that to JSON. Call it just before the page is sent.
  void negotiate_default_page();
  // Fails with 405, and names the methods that are allowed.
  Verdict refuse_method(std::string_view allowed);

  // Starts again at the server's rewrite phase, with "/path?query", or goes straight to "@name".
  Verdict redirect_internally(std::string_view target);
  // Redirects internally to a path that is already decoded and may contain a "?".
  Verdict redirect_internally(std::string_view uri, std::string_view args);
  // Whether `error_page` would replace the default page of this status.
  bool has_error_page(int status) const;

  // From here on, a client that closes its connection cancels the handler's task, unless `ignore_client_abort` is set.
  void cancel_if_client_leaves() {
    has_asked_to_cancel_ = true;
    if (!ignore_client_abort && !is_in_script_) stream_.cancel_if_client_leaves(true);
  }
  bool has_asked_to_cancel() const { return has_asked_to_cancel_; }
  // While a script runs, a client that disconnects does not cancel the request, so the script is never left half done.
  void set_in_script(bool is_in_script) {
    if ((is_in_script_ = is_in_script)) stream_.cancel_if_client_leaves(false);
  }

  // Makes an object that lasts as long as the request. Objects are destroyed in the reverse order of their making.
  template <class T, class... Arguments>
  T& make(Arguments&&... arguments) {
    T* object = new (arena.allocate(sizeof(T), alignof(T))) T{std::forward<Arguments>(arguments)...};
    attachments_.push_back({&attachment_type<T>, object});
    return *object;
  }
  // A feature's state for this request, which is made on first use. If T has `void copy_to(Exchange&) const`, that is
  // called for each background request that is spawned from this one.
  template <class T>
  T& state() {
    T* existing = find<T>();
    return existing ? *existing : make<T>();
  }
  template <class T>
  T* find() const {
    for (const Attachment& attachment : attachments_) {
      if (attachment.type == &attachment_type<T>) return static_cast<T*>(attachment.object);
    }
    return nullptr;
  }
  void copy_state_to(Exchange& background) const;
  template <class T>
  T& local(PerWorker<T> handle) const {
    return worker->get(handle);
  }

  ClientStream& stream() const { return stream_; }
  const Exchange& outermost() const { return parent ? parent->outermost() : *this; }
  // The location or the branch of one that the request is in, or else its server.
  const Directive& block() const;
  // The result is absent if no backend has been reached.
  std::optional<BackendOutcome> backend_outcome() const;
  // The decoded value of a parameter of the query. Throws BadInput if it is repeated with another value.
  std::optional<std::string> query(std::string_view name) const;
  // The media type that `types` gives the URI's extension, or else `default_type`.
  std::string_view type_by_extension() const;
  std::string_view absolute_url(std::string_view location);
  std::string_view id() const;
  // Writes to the location's error log, with the client, the request line and the request's id.
  void log(Level level, std::string_view message) const;
  bool logs(Level level) const;

  // Has the handler run when the request has ended, after its route's log handlers. It must last as long as the
  // request.
  void at_end(const LogHandler& handler) { end_handlers_.push_back(&handler); }
  // Runs those handlers, each once.
  void end() {
    while (!end_handlers_.empty()) {
      const LogHandler* handler = end_handlers_.back();
      end_handlers_.pop_back();
      handler->run(*this);
    }
  }

  // Clears the exchange for the next request, and keeps its storage.
  void reset();

  Arena arena;
  Request request;
  RequestBody body{*this};
  Response response;
  ReplyWriter reply{*this};
  VariableValues variables;
  Routing routing;
  Client client;
  BackendState backend;

  // These are for the log.
  std::optional<Error> error;    // This says why the gateway refused or abandoned the request.
  std::string_view answered_by;  // This names the directive that made the reply. It is empty if an upstream did.
  ByteCounts bytes;
  Instant started;

  bool ignore_client_abort = false;  // Something besides the client depends on the outcome.
  Worker* worker = nullptr;
  const ConnectionInfo* connection = nullptr;
  Exchange* parent = nullptr;  // Only a subrequest has a parent.
  bool is_captured = false;    // The request is a subrequest whose reply is kept.
  bool is_replayed = false;    // The request comes from a log, and is only predicted.
  bool is_background = false;  // No client waits for this request's reply.

 private:
  struct AttachmentType {
    void (*destroy)(void* object);
    void (*copy_to)(const void* object, Exchange& background);
  };
  struct Attachment {
    const AttachmentType* type;
    void* object;
  };
  // The variable is not const, so that the linker cannot merge the entries of two types.
  template <class T>
  static inline AttachmentType attachment_type{
      [](void* object) { static_cast<T*>(object)->~T(); },
      []([[maybe_unused]] const void* object, [[maybe_unused]] Exchange& background) {
        if constexpr (requires { &T::copy_to; }) static_cast<const T*>(object)->copy_to(background);
      }};

  ClientStream& stream_;
  std::vector<Attachment> attachments_;
  std::vector<const LogHandler*> end_handlers_;
  mutable std::string_view id_;
  mutable std::array<char, 32> id_text_{};
  bool is_in_script_ = false;
  bool has_asked_to_cancel_ = false;

  friend class BackgroundCopy;
};

}  // namespace sluice
