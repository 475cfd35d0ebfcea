// Features in random combinations keep the promises that each makes alone. COMBINATION_SEED picks other sites.
#include <random>

#include "support/harness.hpp"
#include "support/sales.hpp"
#include "support/signer.hpp"

namespace sluice::test {
namespace {

constexpr int sites = 24;
constexpr int locations = 8;
constexpr int clients = 4;
constexpr int requests_per_client = 150;
constexpr int stock = 15;
constexpr std::array<const char*, 3> users{"ann", "bob", "eve"};

using Random = std::mt19937;

template <class T>
T pick(Random& random, std::initializer_list<T> choices) {
  return choices.begin()[random() % choices.size()];
}

enum class Check { none, password, either, in_branch, api_key, token, subrequest, script, capture };
enum class Content { proxy, file, script, order };

struct Location {
  Check check;
  Content content;
  std::string text;
};

Location random_location(int number, Random& random) {
  using enum Check;
  const Check check =
      pick(random, {none, password, either, in_branch, api_key, token, subrequest, subrequest, script, capture});
  const Content content =
      pick(random, {Content::proxy, Content::proxy, Content::file, Content::script, Content::order});
  const std::map<Check, const char*> checks{
      {none, ""},
      {password, "auth_basic site;"},
      {either, "satisfy any; deny all; auth_basic site; auth_jwt site;"},
      {in_branch, "limit_except OPTIONS { auth_basic site; }"},
      {api_key, "auth_key keys;"},
      {token, "auth_jwt site;"},
      {subrequest, "auth_request /check;"},
      {script, "access_by_lua_block { if not ngx.var.http_x_who then return ngx.exit(401) end }"},
      {capture,
       R"(access_by_lua_block { if ngx.location.capture("/check").status ~= 200 then return ngx.exit(401) end })"}};
  const std::map<Content, const char*> contents{
      {Content::proxy, "proxy_pass http://backend;"},
      {Content::file, "proxy_set_header X-File 1; proxy_pass http://backend;"},
      {Content::script,
       R"(content_by_lua_block { ngx.print("page ", ngx.var.uri, " for ", ngx.var.http_x_who or ngx.var.cookie_who or "guest", " end") })"},
      {Content::order, "seckill_check sale=drop user=$arg_user token=$arg_token confirm; proxy_pass http://backend;"}};
  return {check, content,
          fmt::format(
              "location /{}/ {{ {} {} {} {} {} {} }}\n", number, checks.at(check), contents.at(content),
              pick(random,
                   {"", "", "cache off;", "cache key=$uri ttl=1m local_ttl=0;",
                    "cache key=$uri:$jwt_claim_sub:$api_key_name ttl=1m;", "cache key=$request_uri ttl=20ms stale=1m;",
                    "proxy_cache disk; proxy_cache_valid 1m; proxy_cache_lock on;",
                    "proxy_cache disk; proxy_cache_valid 1m; proxy_cache_key $uri$remote_user;",
                    "proxy_cache disk; proxy_cache_valid 20ms; proxy_cache_use_stale error updating http_500;"}),
              pick(random, {"", "", "sub_filter_types *; sub_filter ' for ' ' for '; limit_rate 1m;", "mirror /copy;",
                            "if ($http_x_fault = '') { add_header X-Branch 1; expires 1m; }"}),
              pick(random, {"", "rate_limit address;", "rate_limit address person;",
                            "limit_req zone=requests burst=40 nodelay; limit_conn slots 3;"}),
              pick(random,
                   {"", "error_page 401 429 502 /sorry;", "proxy_intercept_errors on; error_page 401 500 @sorry;"}))};
}

// One random configuration, its backend, and what the two have seen.
class Site {
 public:
  explicit Site(unsigned seed) : random_(seed), gateway_(configuration(), files()) {
    put_sale(gateway_, fmt::format(R"({{"total":{}}})", stock));
  }

  void visit(unsigned seed) {
    Random random{seed};
    for (int i = 0; i < requests_per_client && !Test::HasFailure(); ++i) {
      const int number = static_cast<int>(random() % locations);
      const std::string user = random() % 3 == 0 ? "" : users.at(random() % users.size());
      const std::string path = fmt::format("/{}/{}", number, random() % 2);
      Request request{pick(random, {"GET", "GET", "GET", "GET", "DELETE"}), path,
                      credentials(locations_[number].check, user)};
      request.headers.emplace_back("X-Id", fmt::format("{}-{}", seed, i));
      request.headers.emplace_back("X-Fault", pick(random, {"", "", "", "", "", "", "", "", "cut", "500"}));
      if (locations_[number].content == Content::order) request.target += some_token(random);
      judge(request, path, user, locations_[number]);
    }
  }

  void check_totals() {
    const std::scoped_lock lock{mutex_};
    for (const std::string& id : refused_)
      EXPECT_FALSE(reached_.contains(id)) << "a refused request reached the backend";
    EXPECT_LE(std::ssize(tokens_), stock);
    EXPECT_THAT(orders_, Each(Pair(_, 1)));
  }

  std::map<std::string, int> counts;  // by X-Cache or refusal

 private:
  WholeFile configuration() {
    std::string server =
        pick(random_, {"cache key=$host$request_uri ttl=10m;", "cache key=$host$request_uri ttl=10m;", ""});
    for (int i = 0; i < locations; ++i) server += locations_.emplace_back(random_location(i, random_)).text;
    return one_server(
        redis_.block() + backend_.upstream() + R"(auth_jwt_key_file jwks; auth_basic_user_file @PREFIX@/users;
        proxy_cache_path cache keys_zone=disk:1m max_size=32k;
        limit_req_zone $binary_remote_addr zone=requests:1m rate=1r/m sync; limit_req_status 429;
        limit_conn_zone $binary_remote_addr zone=slots:1m; limit_conn_status 429;
        rate_limit_zone address key=$remote_addr rate=200/h; rate_limit_zone person key=$jwt_claim_sub$api_key_name rate=30/h;)",
        server + sale_routes + R"(
        location = /check { internal; proxy_set_header X-Check 1; proxy_pass http://backend; }
        location = /copy  { internal; proxy_set_header X-Copy 1; proxy_pass http://backend; }
        location /files/  { internal; root .; }
        location = /sorry { internal; respond 200 sorry; }
        location @sorry   { respond 200 sorry; })",
        "worker_processes 2;");
  }

  GatewayOptions files() const {
    GatewayOptions options{.files = {{"jwks", signer_.jwks()},
                                     {"keys", ""},
                                     {"users", "ann:{PLAIN}ann\nbob:{PLAIN}bob\neve:{PLAIN}eve\n"},
                                     {"files/guest", "file for guest end"}}};
    for (const char* user : users) {
      options.files[1].second += fmt::format("{} {}\n", user, sha256_hex(fmt::format("key of {}", user)));
      options.files.emplace_back(fmt::format("files/{}", user), fmt::format("file for {} end", user));
    }
    return options;
  }

  // X-Who is how the backend knows a person, and is by itself no sign of one to the gateway.
  Headers credentials(Check check, const std::string& user) const {
    if (user.empty()) return {};
    if (check == Check::none) return {{"Cookie", "who=" + user}};
    Headers headers{{"X-Who", user}};
    if (check == Check::password || check == Check::either || check == Check::in_branch)
      headers.emplace_back("Authorization", "Basic " + base64url(user + ':' + user) + "==");
    if (check == Check::api_key) headers.emplace_back("X-API-Key", "key of " + user);
    if (check == Check::token)
      headers.emplace_back("Authorization", "Bearer " + signer_.sign(fmt::format(R"({{"sub":"{}","exp":4e9}})", user)));
    return headers;
  }

  // Often one that has been used, or is being used.
  std::string some_token(Random& random) {
    const std::string buyer = std::to_string(random());
    const Response claimed = claim(gateway_, buyer);
    const std::scoped_lock lock{mutex_};
    if (claimed.status == 200) tokens_.push_back(fmt::format("?user={}&token={}", buyer, claimed.json("/data/token")));
    return tokens_.empty() ? "?user=a&token=b" : tokens_[random() % tokens_.size()];
  }

  void serve(Call& call) {
    const Request& request = call.request;
    std::string who = request.header("X-Who");
    if (request.header("X-Check") != absent) return call.reply({who == absent ? 401 : 200});
    if (who == absent) who = request.header("Cookie") == absent ? "guest" : request.header("Cookie").substr(4);
    if (request.header("X-Copy") != absent) return call.reply({.body = "a copy"});
    const std::size_t query = request.target.find('?');
    {
      const std::scoped_lock lock{mutex_};
      reached_.insert(request.header("X-Id"));
      if (query != std::string::npos) ++orders_[request.target.substr(query)];
    }
    if (request.header("X-Fault") == "500") return call.reply({500, {}, "sorry"});
    if (request.header("X-File") != absent) return call.reply({.headers = {{"X-Accel-Redirect", "/files/" + who}}});
    const std::string reply =
        serialize(Response{.body = fmt::format("page {} for {} end", request.target.substr(0, query), who)});
    if (request.header("X-Fault") != "cut") return call.send(reply);
    call.send(reply.substr(0, reply.size() - 4));
    call.close();
  }

  void judge(const Request& request, const std::string& path, const std::string& user, const Location& location) {
    SCOPED_TRACE(location.text + serialize(request));
    Response response;
    try {
      response = gateway_.request(request);
    } catch (const ConnectionClosed&) {
      EXPECT_EQ(request.header("X-Fault"), "cut");
      return;
    }
    const std::scoped_lock lock{mutex_};
    if (user.empty() && location.check != Check::none) {
      // A sale looks at its token before a script looks at the request.
      const bool is_bad_order =
          location.content == Content::order && (response.status == 403 || response.status == 409);
      EXPECT_TRUE(response.status == 401 || response.status == 429 || is_bad_order) << response.status;
    }
    if (response.status / 100 == 4) refused_.insert(request.header("X-Id"));
    if (response.header("Age") != absent && response.header("X-Cache") == absent) ++counts["from disk"];
    ++counts[response.status == 200 ? response.header("X-Cache") : std::to_string(response.status)];
    const std::string what = location.content == Content::file ? "file" : "page " + path;
    if (response.status == 200) {
      EXPECT_EQ(response.body, fmt::format("{} for {} end", what, user.empty() ? "guest" : user));
    } else {
      EXPECT_TRUE(response.body == "sorry" || is_error(response, response.status)) << response.status << response.body;
    }
  }

  Random random_;
  std::mutex mutex_;
  std::vector<Location> locations_;
  std::set<std::string> reached_;
  std::set<std::string> refused_;
  std::vector<std::string> tokens_;
  std::map<std::string, int> orders_;
  Signer signer_{"HS256"};
  RedisServer redis_;
  Backend backend_{[this](Call& call) { serve(call); }};
  Gateway gateway_;
};

TEST(Combinations, RepliesRefusalsBodiesAndStockStayRight) {
  const char* given = std::getenv("COMBINATION_SEED");
  const unsigned first = given != nullptr ? std::stoul(given) : 1;
  std::map<std::string, int> counts;
  for (unsigned seed = first; seed < first + sites && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Site site{seed};
    in_parallel(clients, [&](int client) { site.visit(seed * clients + client); });
    site.check_totals();
    for (const auto& [kind, count] : site.counts) counts[kind] += count;
  }
  for (const char* kind : {"from disk", "HIT", "MISS", "BYPASS", "401", "409", "429", "500"})
    EXPECT_GT(counts[kind], 10) << kind;
}

}  // namespace
}  // namespace sluice::test
