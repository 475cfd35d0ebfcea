#pragma once

#include <filesystem>
#include <forward_list>
#include <memory>
#include <string>

#include "sluice/pipeline/client_stream.hpp"

namespace sluice {

// A request's body. It can be streamed once, or stored and then read any number of times.
class RequestBody {
 public:
  // The most that load() holds, whatever client_max_body_size allows.
  static constexpr std::size_t largest_in_memory = 16 * 1024 * 1024;

  explicit RequestBody(Exchange& exchange);
  ~RequestBody();

  // Reads the next piece. If an earlier reader was cancelled, the result is an error and never a short body.
  Task<BodyPiece> read();
  // Stores the whole body: in memory up to client_body_buffer_size, and past that in a temporary file.
  Task<std::optional<Error>> buffer() { return store(Storage::buffer); }
  // Stores the whole body in memory, for text().
  Task<std::optional<Error>> load() { return store(Storage::memory); }
  // Stores the whole body in memory if load() could, and otherwise in a file that has a name.
  Task<std::optional<Error>> load_or_buffer() { return store(Storage::memory_or_file); }
  // Whether `client_body_in_file_only` applies.
  bool belongs_in_file() const;
  // Makes read() start again from the beginning. Returns false if part of the body was streamed and not kept.
  bool rewind();

  // The result is absent unless the whole body is in memory. The view lasts as long as the request.
  std::optional<std::string_view> text() const;
  // The result is absent unless the whole body is stored.
  std::optional<std::uint64_t> size() const;
  // Whether storing the body failed or was cancelled, so that no reader can get the whole body.
  bool is_lost() const { return state_ == State::lost; }
  // Whether any of the body has been read.
  bool is_touched() const { return state_ != State::unread; }
  // The file that holds a stored body. One is written now for a body in memory that nginx would have had in a file.
  // Throws std::runtime_error.
  std::optional<std::string> file_path();
  void replace(std::string text);
  // Throws std::system_error.
  void replace_with_file(const std::filesystem::path& path);
  // Makes this the same as another request's body, if that is stored.
  void copy_from(const RequestBody& other);

  void reset() {
    if (state_ != State::unread) clear();
  }

 private:
  enum class State { unread, streamed, lost, in_memory, in_file };
  enum class Storage { buffer, memory, memory_or_file };
  struct Spilled;

  Task<std::optional<Error>> store(Storage storage);
  Task<std::optional<Error>> load_from_file();
  Task<std::optional<Error>> spill(std::string& bytes, Storage storage);
  void open_file(bool needs_name);
  void declare_size(std::uint64_t size);
  void keep(std::string text);
  void clear();

  Exchange& exchange_;
  State state_ = State::unread;
  // The current text comes first. Those that it replaced stay, because variables may hold views of them.
  std::forward_list<std::string> texts_;
  std::unique_ptr<Spilled> spilled_;
};

}  // namespace sluice
