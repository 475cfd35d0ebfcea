#include "sluice/pipeline/request_body.hpp"

#include "pipeline/route.hpp"
#include "sluice/net/temp_file.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice {
namespace {

// Each write to the file is a hand-over to another thread, so small pieces are gathered first.
constexpr std::size_t smallest_file_write = 64 * 1024;

constexpr Error too_large_for_memory =
    errors::body_too_large.saying("this route reads the body whole, and takes at most 16 MiB");
constexpr Error no_room{507, "insufficient_storage", "there is no room to store the request body", Fault::gateway};

}  // namespace

struct RequestBody::Spilled {
  TempFile file;
  std::optional<FileReader> reader;
};

RequestBody::RequestBody(Exchange& exchange) : exchange_(exchange) {}
RequestBody::~RequestBody() = default;

Task<BodyPiece> RequestBody::read() {
  if (state_ == State::in_memory) co_return BodyPiece{texts_.front(), true};
  if (state_ == State::lost) co_return BodyPiece{.last = true, .error = errors::body_lost};
  if (state_ == State::in_file) {
    if (!spilled_->reader) spilled_->reader.emplace(spilled_->file.range_from(0));
    const std::string_view data = co_await spilled_->reader->read();
    co_return BodyPiece{data, spilled_->reader->at_end()};
  }
  BodyPiece piece = co_await exchange_.stream().read_body();
  const bool is_first = std::exchange(state_, State::streamed) == State::unread;
  // A body that arrives in one piece costs little to keep, and keeping it allows a retry.
  if (is_first && piece.last && !piece.error) {
    keep(std::string{piece.data});
    piece.data = texts_.front();
  }
  co_return piece;
}

Task<std::optional<Error>> RequestBody::store(Storage storage) {
  const bool in_memory = storage == Storage::memory;
  const Request& request = exchange_.request;
  if (state_ != State::in_memory && !request.has_body()) keep({});
  const bool fits = storage == Storage::memory_or_file && size() <= largest_in_memory;
  if (state_ == State::in_file && (in_memory || fits)) co_return co_await load_from_file();
  if (state_ == State::in_memory || state_ == State::in_file) co_return std::nullopt;
  if (state_ != State::unread) co_return errors::body_lost;

  const RouteSettings& settings = exchange_.routing.route->settings;
  const std::uint64_t promised = request.content_length.value_or(0);
  if (in_memory && promised > largest_in_memory) co_return too_large_for_memory;
  const std::uint64_t most_in_memory = storage != Storage::buffer ? largest_in_memory
                                       : belongs_in_file()        ? 0
                                                                  : settings.body_buffer_size;
  std::string bytes;
  state_ = State::lost;
  for (BodyPiece piece; !piece.last;) {
    piece = co_await exchange_.stream().read_body();
    if (piece.error) co_return piece.error;
    if (in_memory && bytes.size() + piece.data.size() > largest_in_memory) co_return too_large_for_memory;
    bytes += piece.data;
    const bool must_write = spilled_
                                ? piece.last || bytes.size() >= smallest_file_write
                                : bytes.size() > most_in_memory || (promised > largest_in_memory && !bytes.empty());
    if (in_memory || !must_write) continue;
    const std::optional<Error> error = co_await spill(bytes, storage);
    if (error) co_return error;
  }
  if (spilled_) {
    state_ = State::in_file;
  } else {
    keep(std::move(bytes));
  }
  co_return std::nullopt;
}

bool RequestBody::belongs_in_file() const {
  return exchange_.routing.route->settings.body_file_name != TempFile::Name::none;
}

void RequestBody::open_file(bool needs_name) {
  const RouteSettings& settings = exchange_.routing.route->settings;
  const TempFile::Name name = needs_name && !belongs_in_file() ? TempFile::Name::until_closed : settings.body_file_name;
  spilled_ = std::make_unique<Spilled>(Spilled{{exchange_.worker->loop(), *settings.body_temp_folder, name}});
}

std::optional<std::string> RequestBody::file_path() {
  const std::uint64_t most_in_memory = belongs_in_file() ? 0 : exchange_.routing.route->settings.body_buffer_size;
  if (state_ == State::in_memory && !spilled_ && texts_.front().size() > most_in_memory) {
    open_file(true);
    std::unique_ptr<Spilled> written = std::move(spilled_);
    written->file.append_now(texts_.front());
    spilled_ = std::move(written);
  }
  return spilled_ && size() ? std::optional{spilled_->file.path()} : std::nullopt;
}

Task<std::optional<Error>> RequestBody::spill(std::string& bytes, Storage storage) {
  if (!spilled_) open_file(storage == Storage::memory_or_file);
  const std::optional<std::string> failure = co_await spilled_->file.append(bytes);
  if (!failure) co_return std::nullopt;
  spilled_.reset();
  exchange_.log(Level::error, "the request body cannot be stored: " + *failure);
  co_return no_room;
}

Task<std::optional<Error>> RequestBody::load_from_file() {
  if (spilled_->file.size() > largest_in_memory) co_return too_large_for_memory;
  std::string bytes;
  for (FileReader reader{spilled_->file.range_from(0)}; !reader.at_end();) {
    const std::string_view piece = co_await reader.read();
    bytes += piece;
  }
  // A file whose name may have been given out stays until the request ends.
  std::unique_ptr<Spilled> file = belongs_in_file() ? std::move(spilled_) : nullptr;
  keep(std::move(bytes));
  spilled_ = std::move(file);
  co_return std::nullopt;
}

bool RequestBody::rewind() {
  if (spilled_) spilled_->reader.reset();
  return state_ != State::streamed && state_ != State::lost;
}

std::optional<std::string_view> RequestBody::text() const {
  if (state_ != State::in_memory) return std::nullopt;
  return texts_.front();
}

std::optional<std::uint64_t> RequestBody::size() const {
  if (state_ == State::in_memory) return texts_.front().size();
  return state_ == State::in_file ? std::optional{spilled_->file.size()} : std::nullopt;
}

void RequestBody::declare_size(std::uint64_t size) {
  Request& request = exchange_.request;
  request.content_length = size;
  request.chunked = request.body_dropped = false;
  request.headers.remove("Transfer-Encoding");
  request.headers.set("Content-Length", exchange_.arena.keep_integer(static_cast<std::int64_t>(size)));
}

void RequestBody::replace(std::string text) {
  declare_size(text.size());
  keep(std::move(text));
}

void RequestBody::replace_with_file(const std::filesystem::path& path) {
  const TempFile file{exchange_.worker->loop(), path};
  if (file.size() == 0) return replace({});
  declare_size(file.size());
  spilled_ = std::make_unique<Spilled>(Spilled{file});
  state_ = State::in_file;
}

void RequestBody::copy_from(const RequestBody& other) {
  if (other.state_ == State::in_memory) keep(other.texts_.front());
  if (other.state_ != State::in_file) return;
  spilled_ = std::make_unique<Spilled>(Spilled{other.spilled_->file});
  state_ = State::in_file;
}

void RequestBody::keep(std::string text) {
  texts_.push_front(std::move(text));
  spilled_.reset();
  state_ = State::in_memory;
}

void RequestBody::clear() {
  texts_.clear();
  spilled_.reset();
  state_ = State::unread;
}

}  // namespace sluice
