#include "features/shortlink/geoip.hpp"

#include <maxminddb.h>
#include <netinet/in.h>
#include <sys/mman.h>

#include <cstring>

#include <fmt/core.h>

#include "sluice/base/descriptor.hpp"

namespace sluice::features::shortlink {

struct GeoIpDatabase::Database {
  MMDB_s handle{};
};

// libmaxminddb gets a copy of the file. It maps the file into memory, so overwriting the original in place would crash
// the process.
GeoIpDatabase::GeoIpDatabase(const Argument& file, Loader& loader) : database_(std::make_unique<Database>()) {
  const std::string bytes = loader.read_file(file, 512 * 1024 * 1024);
  const Descriptor copy{::memfd_create("geoip", MFD_CLOEXEC)};
  int status = MMDB_IO_ERROR;
  if (::write(copy.get(), bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size())) {
    status = MMDB_open(fmt::format("/proc/self/fd/{}", copy.get()).c_str(), MMDB_MODE_MMAP, &database_->handle);
  }
  if (status != MMDB_SUCCESS)
    file.fail(fmt::format("cannot use \"{}\" as a MaxMind database: {}", file.shown(), MMDB_strerror(status)));
}

GeoIpDatabase::~GeoIpDatabase() { MMDB_close(&database_->handle); }

std::string_view GeoIpDatabase::country_of(const IpAddress& address) const {
  if (address.family == IpAddress::Family::unix_socket) return "";
  sockaddr_in v4{.sin_family = AF_INET};
  sockaddr_in6 v6{.sin6_family = AF_INET6};
  std::memcpy(&v4.sin_addr, address.bytes.data(), sizeof v4.sin_addr);
  std::memcpy(&v6.sin6_addr, address.bytes.data(), sizeof v6.sin6_addr);
  const auto* wanted =
      address.family == IpAddress::Family::v4 ? reinterpret_cast<sockaddr*>(&v4) : reinterpret_cast<sockaddr*>(&v6);
  int error = 0;
  MMDB_lookup_result_s found = MMDB_lookup_sockaddr(&database_->handle, wanted, &error);
  if (error != MMDB_SUCCESS || !found.found_entry) return "";
  MMDB_entry_data_s code{};
  MMDB_get_value(&found.entry, &code, "country", "iso_code", nullptr);
  const bool is_code = code.has_data && code.type == MMDB_DATA_TYPE_UTF8_STRING && code.data_size == 2;
  return is_code ? std::string_view{code.utf8_string, code.data_size} : "";
}

}  // namespace sluice::features::shortlink
