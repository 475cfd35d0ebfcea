#include "features/auth/basic_auth.hpp"

#include <sys/stat.h>

#include "features/auth/password_file.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/files.hpp"
#include "sluice/base/lru_cache.hpp"
#include "sluice/net/semaphore.hpp"
#include "sluice/net/thread_pool.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::auth {
namespace {

constexpr std::size_t largest_file = 16 * 1024 * 1024;
constexpr std::size_t longest_password = 1024;
constexpr Duration longest_wait_to_check{5000};

constexpr Error no_password{401, "missing_password", "this route needs a name and a password"};
constexpr Error wrong_password{401, "invalid_password", "the name or the password is wrong"};
constexpr Error too_busy{503, "overloaded", "too many passwords are waiting to be checked", Fault::gateway};

struct UserFile {
  using Version = std::tuple<ino_t, off_t, std::time_t, long>;

  Version version;
  StringMap<std::string> hashes;
  int error = 0;
};

// One worker's password files, and the passwords that it has found to match their hashes.
class Passwords {
 public:
  explicit Passwords(Loop& loop) : loop_(loop), checks_(loop, 2) {}

  // As in nginx, an edit applies at once, with no reload.
  Task<std::shared_ptr<const UserFile>> file(std::string path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) co_return std::make_shared<UserFile>(UserFile{.error = errno});
    const UserFile::Version version{status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
    if (const auto* known = files_.find(path); known && (*known)->version == version) co_return *known;
    const Task<std::shared_ptr<const UserFile>> reading =
        run_blocking(loop_, [path, version] { return read(path, version); });
    std::shared_ptr<const UserFile> users = co_await reading;
    if (users->error == 0) files_.store(path, users, 3 * status.st_size);
    co_return users;
  }

  // Hashes are slow on purpose, so guesses may occupy only a few of the pool's threads. The result is absent if no
  // thread came free in time.
  Task<std::optional<bool>> check(std::string password, std::string hash) {
    const std::string digest = hmac_sha256(key_, hash + '\n' + password);
    if (matches_.find(digest)) co_return true;
    Semaphore::Permit permit{checks_, longest_wait_to_check};
    const bool is_acquired = co_await permit.acquired;
    if (!is_acquired) co_return std::nullopt;
    if (matches_.find(digest)) co_return true;
    const Task<bool> checking = run_blocking(loop_, [password, hash] { return password_matches(password, hash); });
    const bool matches = co_await checking;
    if (matches) matches_.store(digest, true, 0);
    co_return matches;
  }

 private:
  static std::shared_ptr<const UserFile> read(const std::string& path, const UserFile::Version& version) {
    try {
      return std::make_shared<UserFile>(UserFile{version, parse_password_file(read_text_file(path, largest_file))});
    } catch (const std::system_error& error) {
      return std::make_shared<UserFile>(UserFile{.error = error.code().value()});
    }
  }

  Loop& loop_;
  Semaphore checks_;
  LruCache<std::shared_ptr<const UserFile>> files_{4 * largest_file};
  LruCache<bool> matches_{1024 * 1024};
  std::string key_ = random_bytes(32);
};

class BasicAuthGuard final : public Handler {
 public:
  BasicAuthGuard(const Argument& realm, const Argument& file, Loader& loader)
      : realm_(loader.compile(realm)),
        file_(loader.compile(file)),
        folder_(file_.constant() ? loader.input_path(file) : loader.input_path(file.slice(0, 0))),
        passwords_(loader.per_worker<Passwords>(
            "", [](Worker& worker) { return std::make_shared<Passwords>(worker.loop()); })) {}

  Step run(Exchange& exchange) const override {
    const std::string_view realm = realm_.render(exchange);
    if (realm == "off") {
      exchange.client.check_abstained = true;
      return Verdict::next;
    }
    const std::optional<BasicCredentials> given = basic_credentials(exchange.request.headers, exchange.arena);
    if (!given) return refuse(no_password, realm, exchange);
    return verify(*given, realm, exchange);
  }

 private:
  static Verdict refuse(const Error& error, std::string_view realm, Exchange& exchange) {
    std::string challenge = "Basic realm=\"";
    for (const char c : realm) challenge.append(c == '"' || c == '\\' ? "\\" : "").push_back(c);
    exchange.response.headers.set("WWW-Authenticate", exchange.arena.keep(challenge + '"'));
    return exchange.fail(error);
  }

  Task<Verdict> verify(BasicCredentials given, std::string_view realm, Exchange& exchange) const {
    const std::string_view name = file_.render(exchange);
    if (!file_.constant() && (name.find("../") != std::string_view::npos || name.find('\0') != std::string_view::npos))
      co_return exchange.fail(errors::forbidden);
    Passwords& passwords = exchange.local(passwords_);
    const Task<std::shared_ptr<const UserFile>> reading = passwords.file(file_.constant() ? folder_ : folder_ / name);
    const std::shared_ptr<const UserFile> users = co_await reading;
    if (users->error != 0) {
      exchange.log(Level::error, R"(cannot read the file of "auth_basic_user_file": )" +
                                     std::generic_category().message(users->error));
      co_return exchange.fail(users->error == ENOENT ? errors::forbidden : errors::internal);
    }
    const auto user = users->hashes.find(given.name);
    const bool is_known = user != users->hashes.end();
    std::optional<bool> matches = false;
    // An unknown name is checked against another's hash, so that the time does not tell which names exist.
    if (!users->hashes.empty() && given.password.size() <= longest_password) {
      const Task<std::optional<bool>> checking =
          passwords.check(is_known ? std::string{given.password} : to_hex(random_bytes(8)),
                          (is_known ? user : users->hashes.begin())->second);
      matches = co_await checking;
    }
    if (!matches) co_return exchange.fail(too_busy);
    if (is_known && *matches) {
      exchange.client.checked_by |= source::password;
      co_return Verdict::next;
    }
    exchange.log(Level::error,
                 fmt::format(R"(user "{:.64}"{})", given.name, is_known ? ": password mismatch" : " was not found"));
    co_return refuse(wrong_password, realm, exchange);
  }

  Template realm_;
  Template file_;
  std::filesystem::path folder_;  // If the file's name has no variables, this is its whole path.
  PerWorker<Passwords> passwords_;
};

}  // namespace

void BasicAuthDirectives::declare(Registry& registry) {
  for (const auto* name : {"auth_basic", "auth_basic_user_file"})
    registry.directive({name, any_http_level_or_limit_except});
}

void BasicAuthDirectives::compile(RouteBuilder& route) {
  const Directive* realm = route.inherited("auth_basic");
  const Directive* file = route.inherited("auth_basic_user_file");
  if (!realm || (*realm)[0] == "off") return;
  if (!file && route.block().name == "http") return;
  // nginx would let everyone in.
  if (!file) realm->fail(R"("auth_basic" needs "auth_basic_user_file" in its block or above)", "auth_basic_user_file");
  route.authorize(std::make_shared<BasicAuthGuard>((*realm)[0], (*file)[0], route.loader()), *realm,
                  AccessStage::authentication);
}

}  // namespace sluice::features::auth
