#include "features/acme/issuer.hpp"

#include "features/acme/jose.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/pipeline/resolver_settings.hpp"

namespace sluice::features::acme {
namespace {

constexpr std::size_t largest_file = 16 * 1024 * 1024;
constexpr std::size_t shortest_secret = 16;

void read_account(const Directive& block, Issuer& issuer, Loader& loader) {
  for (const Directive* contact : block.all("contact")) {
    const std::string& text = (*contact)[0].text();
    issuer.contacts.push_back((text.find(':') == std::string::npos ? "mailto:" : "") + text);
  }
  if (const Argument* key = block.value("account_key")) {
    if (const std::optional<KeyType> type = KeyType::parse(key->text())) {
      issuer.account_key_type = *type;
    } else {
      issuer.account_key = loader.read_file(*key, largest_file);
      try {
        const JoseKey checked{read_private_key(issuer.account_key)};
      } catch (const std::runtime_error& error) {
        key->fail(error.what());
      }
    }
  }
  if (const Directive* external = block.find("external_account_key")) {
    const Argument& source = (*external)[1];
    const std::string text =
        source.text().starts_with("data:") ? source.text().substr(5) : loader.read_file(source, largest_file);
    issuer.external_account_id = (*external)[0].text();
    issuer.external_account_key = from_base64url(trim(text)).value_or("");
    if (issuer.external_account_key.empty()) external->fail("the external account's key must be in base64url");
  }
}

void read_tls(const Directive& block, Issuer& issuer, Loader& loader) {
  TlsSettings settings;
  if (const Argument* verify = block.value("ssl_verify")) settings.verify = verify->flag();
  if (const Argument* file = block.value("ssl_trusted_certificate")) {
    issuer.digest += loader.read_file(*file, largest_file);
    settings.trusted = {loader.input_path(*file)};
  }
  try {
    issuer.tls = TlsContext::for_client(settings);
  } catch (const std::runtime_error& error) {
    block.fail(error.what());
  }
}

void read_storage(const Directive& block, Issuer& issuer, Loader& loader) {
  issuer.folder = loader.prefix() / "data" / "acme";
  if (const Argument* path = block.value("state_path")) {
    if (*path == "off" && loader.http().all("redis").empty())
      path->fail(R"("state_path off" needs a "redis" block, because the private server keeps its data on disk)");
    issuer.folder = *path == "off" ? std::filesystem::path{} : loader.path(*path);
    issuer.is_in_data_folder = false;
  }
  if (const Argument* secret = loader.http().value("acme_secret")) {
    issuer.secret = trim(secret->text());
    if (issuer.secret.size() < shortest_secret) secret->directive().fail(R"("acme_secret" must be at least 16 bytes)");
  }
}

std::string digest_of(std::string_view key, std::string_view directory, std::string_view what) {
  return to_hex(hmac_sha256(key, fmt::format("{} {}", directory, what))).substr(0, 32);
}

JoseKey sealing_key(const Issuer& issuer) { return JoseKey::of_secret(hmac_sha256(issuer.secret, "seal")); }

}  // namespace

void Issuer::declare(Registry& registry) {
  registry.directive({.name = "acme_issuer", .in = {"http"}, .repeats = true, .block = true});
  const std::vector<std::string_view> in{"acme_issuer"};
  for (const auto* setting : {"uri", "account_key", "challenge", "common_name_in_csr", "preferred_chain",
                              "ssl_trusted_certificate", "ssl_verify", "state_path"})
    registry.directive({setting, in});
  registry.directive({"contact", in, 1, 1, true});
  registry.directive({"external_account_key", in, 2, 2});
  registry.directive({"profile", in, 1, 2});
  registry.directive({"accept_terms_of_service", in, 0, 0});
  registry.directive({"acme_secret", {"http"}});
  // Certificates are not kept in a zone of a fixed size, so this has no effect.
  registry.directive({"acme_shared_zone", {"http"}});
}

Issuer::Issuer(const Directive& block, Loader& loader) : name(block[0].text()), resolver(resolver_in(loader.http())) {
  const Argument* uri = block.value("uri");
  if (!uri) block.fail(R"("acme_issuer" needs a "uri")", "uri");
  if (!HttpUrl::parse(directory = uri->text())) uri->fail_expecting("the URL of an ACME directory");
  if (!block.find("accept_terms_of_service"))
    block.fail(R"(read this authority's terms, and then add "accept_terms_of_service" to the block)",
               "accept_terms_of_service");
  if (const Argument* type = block.value("challenge"))
    uses_tls_alpn = type->one_of({"http-01", "http", "tls-alpn-01", "tls-alpn"}) >= 2;
  if (const Argument* flag = block.value("common_name_in_csr")) has_common_name = flag->flag();
  if (const Argument* chain = block.value("preferred_chain")) preferred_chain = chain->text();
  if (const Directive* given = block.find("profile")) {
    profile = (*given)[0].text();
    requires_profile = Options{*given, 1, {"require"}}.has("require");
  }
  read_account(block, *this, loader);
  read_tls(block, *this, loader);
  read_storage(block, *this, loader);

  for (const auto& setting : block.children) {
    digest += '\n' + setting->name;
    for (const Argument& word : setting->args) digest += ' ' + word.text();
  }
  digest = to_hex(sha256(digest + name + account_key + external_account_key + secret + resolver.text()));
}

std::string Issuer::to_stored(const std::string& record) const {
  return secret.empty() ? record : sealing_key(*this).seal(record);
}

std::string Issuer::from_stored(std::string_view stored) const {
  return secret.empty() ? std::string{stored} : sealing_key(*this).open(stored).value_or("");
}

std::string Issuer::stored_name(std::string_view what) const {
  return secret.empty() ? unsealed_name(what) : digest_of(secret, directory, what);
}

std::string Issuer::unsealed_name(std::string_view what) const { return digest_of("none", directory, what); }

}  // namespace sluice::features::acme
