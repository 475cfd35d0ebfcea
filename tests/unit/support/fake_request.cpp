#include "unit/support/fake_request.hpp"

namespace sluice {

Task<BodyPiece> FakeStream::read_body() {
  Pending<bool> never;
  if (to_send.empty()) co_await never;
  const BodyPiece piece = to_send.front();
  to_send.pop_front();
  co_return piece;
}

Task<bool> FakeStream::write(Piece piece) {
  ++writes;
  pending_ = piece.data;
  Pending<bool> resumed;
  resume_ = Completion<bool>{resumed};
  if (!is_reading) co_await resumed;
  if (!is_there_) co_return false;
  received += pending_;
  has_ended = piece.last;
  co_return true;
}

void FakeStream::start_reading(bool is_there) {
  is_reading = true;
  is_there_ = is_there;
  resume_.complete(true);
}

FakeRequest::FakeRequest()
    : folder(std::make_shared<TempFolder>(TempFolder{std::filesystem::temp_directory_path(), 1 << 30,
                                                     std::make_shared<std::atomic<std::uint64_t>>()})) {
  route.settings.error_log = std::make_shared<ErrorLog>();
  route.settings.body_temp_folder = folder;
  exchange.worker = this;
  exchange.connection = &connection;
  exchange.routing = {&server, &route};
  exchange.request.method = "GET";
  exchange.request.uri = "/";
}

}  // namespace sluice
