#include "features/admin/token.hpp"

#include "sluice/base/crypto.hpp"
#include "sluice/base/data_folder.hpp"
#include "sluice/base/files.hpp"
#include "sluice/base/log.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::admin {
namespace {

constexpr std::size_t longest_token = 4096;
constexpr std::size_t shortest_good_token = 16;

}  // namespace

void Token::configure(Loader& loader) {
  if (const Directive* given = loader.http().find("admin_token")) {
    value_ = trim((*given)[0].text());
    if (value_.empty() || value_.size() > longest_token) given->fail(R"("admin_token" must have 1 to 4096 characters)");
    if (value_.size() < shortest_good_token) loader.warn(*given, R"("admin_token" is short enough to guess)");
  } else if (!loader.everywhere("admin").empty()) {
    file_ = loader.prefix() / "data" / "admin-token";
  }
}

void Token::start() {
  if (file_.empty()) return;
  prepare_data_folder(file_.parent_path());
  if (!std::filesystem::exists(file_)) {
    write_private_file(file_, to_hex(random_bytes(32)) + '\n');
    log(Level::notice, "a new admin token is in \"{}\"", file_.string());
  }
  try {
    value_ = trim(read_text_file(file_, longest_token));
  } catch (const std::system_error& error) {
    throw std::system_error{error.code(), "cannot read \"" + file_.string() + '"'};
  }
  if (value_.empty()) throw std::runtime_error{'"' + file_.string() + "\" is empty; delete it to get a new token"};
}

bool Token::is_in(const Headers& headers) const {
  return !value_.empty() && secrets_equal(bearer_token(headers), value_);
}

}  // namespace sluice::features::admin
