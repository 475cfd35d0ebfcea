// The bindings that read or replace a request's body, and those of ngx.req.socket.
#include "features/lua/cosocket_call.hpp"
#include "sluice/net/deadline.hpp"
#include "sluice/pipeline/client_stream.hpp"

namespace sluice::features::lua {
namespace {

class BodyChannel final : public Channel {
 public:
  explicit BodyChannel(Exchange& exchange) : exchange_(exchange) { can_write = false; }

  // A read that times out is left running, so that the next call loses nothing.
  Task<Io> read(Duration timeout) override {
    if (has_ended_) co_return Io::closed;
    if (!reading_) reading_ = exchange_.body.read();
    const bool is_in_time = co_await with_deadline(exchange_.worker->loop(), reading_, Clock::now() + timeout);
    if (!is_in_time) co_return Io::timed_out;
    const BodyPiece piece = std::exchange(reading_, {}).result();
    if (piece.error) {
      failure_ = piece.error->status == errors::body_too_large.status ? piece.error->message : "client aborted";
      co_return Io::failed;
    }
    has_ended_ = piece.last;
    input().commit(
        piece.data.copy(input().prepare(std::max(piece.data.size(), input().text().size())).data(), piece.data.size()));
    co_return Io::ok;
  }

  std::string failure() const override { return std::string{failure_}; }

 private:
  Exchange& exchange_;
  Task<BodyPiece> reading_;
  bool has_ended_ = false;
  std::string_view failure_;
};

class RawChannel final : public StreamChannel {
 public:
  explicit RawChannel(RawClient client) : client_(client) {}

  Buffer& input() override { return client_.input; }
  Stream& stream() const override { return client_.stream; }

 private:
  RawClient client_;
};

Exchange& exchange_of(lua_State* state) { return *require_request(state).context.exchange; }

int push_socket(lua_State* state, ScriptRun& run, std::shared_ptr<Channel> channel) {
  run.request_socket = std::make_shared<Cosocket>();
  run.request_socket->attach(run.context, std::move(channel));
  push_object<CosocketHandle>(state, run.request_socket);
  return 1;
}

int body_socket(lua_State* state) {
  ScriptRun& run = require_phase(state, output_phases);
  Exchange& exchange = *run.context.exchange;
  if (exchange.parent) throw std::runtime_error{"attempt to read the request body in a subrequest"};
  if (run.request_socket) return push_all(state, nil, "duplicate call");
  if (exchange.request.body_dropped) return push_all(state, nil, "request body discarded");
  if (exchange.body.is_touched() || run.context.is_reading_body)
    return push_all(state, nil, "request body already exists");
  if (!exchange.request.has_body()) return push_all(state, nil, "no body");
  return push_socket(state, run, std::make_shared<BodyChannel>(exchange));
}

int raw_socket(lua_State* state) {
  ScriptRun& run = require_phase(state, output_phases);
  Exchange& exchange = *run.context.exchange;
  if (exchange.parent) throw std::runtime_error{"attempt to read the request body in a subrequest"};
  if (run.request_socket) return push_all(state, nil, "duplicate call");
  if (run.context.is_reading_body) return push_all(state, nil, "pending request body reading in some other thread");
  if (run.output.has_begun()) run.output.flush();
  if (run.output.is_sending()) return push_all(state, nil, "pending data to write");
  const std::optional<RawClient> client = exchange.stream().take_over();
  if (!client) return push_all(state, nil, "http v2 not supported yet");
  if (!run.output.has_begun()) run.output.send_raw(client->stream);
  return push_socket(state, run, std::make_shared<RawChannel>(*client));
}

Task<int> read_whole_body(LightThread& thread) {
  ScriptRun& run = thread.run;
  run.context.is_reading_body = true;
  run.refusal = co_await run.context.exchange->body.load_or_buffer();
  run.context.is_reading_body = false;
  if (run.refusal) run.terminate(ScriptRun::ExitReason::refused);
  co_return 0;
}

int read_body(lua_State* state) {
  ScriptRun& run = require_phase(state, output_phases);
  if (run.context.is_reading_body) throw std::runtime_error{"the request body is being read already"};
  return run.request_socket ? 0 : await_task(state, run, read_whole_body);
}

int discard_body(lua_State* state) {
  Exchange& exchange = exchange_of(state);
  if (!exchange.body.size()) exchange.request.body_dropped = true;
  return 0;
}

RequestBody& replaceable_body(lua_State* state) {
  const ScriptRun& run = require_request(state);
  Exchange& exchange = *run.context.exchange;
  if (exchange.request.body_dropped) throw std::runtime_error{"request body already discarded asynchronously"};
  if (!exchange.body.is_touched() && !run.request_socket) throw std::runtime_error{"request body not read yet"};
  return exchange.body;
}

int set_body(lua_State* state) {
  replaceable_body(state).replace(std::string{text_at(state, 1)});
  return 0;
}

int check_body_is_replaceable(lua_State* state) {
  replaceable_body(state);
  return 0;
}

int set_body_file(lua_State* state) {
  replaceable_body(state).replace_with_file(text_at(state, 1));
  return 0;
}

}  // namespace

void open_request_body(lua_State* state) {
  register_functions(
      state, {{"body", [](lua_State* s) { return push_all(s, exchange_of(s).body.text()); }},
              {"body_size", [](lua_State* s) { return push_all(s, exchange_of(s).body.size()); }},
              {"body_file", [](lua_State* s) { return push_all(s, exchange_of(s).body.file_path()); }},
              {"body_is_dropped", [](lua_State* s) { return push_all(s, exchange_of(s).request.body_dropped); }},
              {"read_body", read_body},
              {"discard_body", discard_body},
              {"set_body", set_body},
              {"set_body_file", set_body_file},
              {"check_body_is_replaceable", check_body_is_replaceable},
              {"body_socket", body_socket},
              {"raw_socket", raw_socket}});
}

}  // namespace sluice::features::lua
