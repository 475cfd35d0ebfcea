#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "sluice/base/address.hpp"
#include "sluice/base/descriptor.hpp"
#include "sluice/base/log.hpp"
#include "sluice/config/directive.hpp"

namespace sluice {

// Sends each line as a datagram in the form of RFC 3164. A line that the socket cannot take at once is dropped and
// counted.
class Syslog final : public LogOutput {
 public:
  // Reads "syslog:server=ADDRESS,facility=…,severity=…,tag=…,nohostname". Throws ConfigError.
  Syslog(const Argument& target, const std::filesystem::path& prefix, std::shared_ptr<Counter> dropped_lines);

  void write(std::string_view lines, std::optional<Level> level) override;

 private:
  Endpoint server_;
  std::size_t facility_;
  std::size_t severity_;
  std::string sender_;  // This is the host's name and the tag.
  Descriptor socket_;
  std::shared_ptr<Counter> dropped_lines_;
};

}  // namespace sluice
