// `fastcgi_pass` to a real PHP-FPM.

#include "support/php_fpm.hpp"

namespace sluice::test {
namespace {

class PhpFpm : public Test {
 protected:
  Gateway start(const std::string& script, const std::string& directives = "", const std::string& http = "") const {
    return Gateway{php.upstream() + "http2 on; client_max_body_size 0;" + http,
                   R"(root www; index index.php;
                      location /     { try_files $uri $uri/ /index.php?$args; }
                      location ~ \.php(/|$) { include fastcgi.conf; fastcgi_pass php; )" +
                       directives + "}",
                   {.files = {{"www/index.php", "<?php " + script}, {"www/file.txt", "a file"}}}};
  }

  TempDir folder;
  PhpServer php;
};

TEST_F(PhpFpm, AnUploadAndASessionWorkOverBothVersionsOfHttp) {
  const Gateway gateway = start(R"(session_start(); $_SESSION["sizes"][] = $_FILES["file"]["size"];
    echo $_POST["name"], " ", implode(",", $_SESSION["sizes"]), " ", file_get_contents($_FILES["file"]["tmp_name"]);)");
  const std::string content = noise(3'000'000);
  folder.write("upload", content);
  const auto upload = [&](const std::string& option) {
    return run({"curl", "-s", option, "-b", folder.path("jar"), "-c", folder.path("jar"), "-F", "name=photo", "-F",
                "file=@" + folder.path("upload"), fmt::format("http://127.0.0.1:{}/upload", gateway.port())})
        .out;
  };
  EXPECT_TRUE(upload("--http1.1") == "photo 3000000 " + content);
  EXPECT_TRUE(upload("--http2-prior-knowledge") == "photo 3000000,3000000 " + content);
  EXPECT_TRUE(upload("-HTransfer-Encoding: chunked") == "photo 3000000,3000000,3000000 " + content);
}

TEST_F(PhpFpm, PagesAreCachedButNotThoseThatStartASession) {
  const Gateway gateway =
      start(R"(if (isset($_GET["login"])) session_start(); echo random_int(0, PHP_INT_MAX);)",
            "fastcgi_cache pages; fastcgi_cache_valid 1h;", "fastcgi_cache_path cache keys_zone=pages:1m;");
  const std::string page = gateway.get("/a").body;
  EXPECT_EQ(gateway.get("/a").body, page);
  EXPECT_NE(gateway.get("/b").body, page);
  const std::string personal = gateway.get("/?login").body;
  EXPECT_NE(gateway.get("/?login").body, personal);
}

TEST_F(PhpFpm, TheScriptSeesNginxsVariablesAndNoForgedOnes) {
  const Gateway gateway = start("echo json_encode($_SERVER);", R"(fastcgi_split_path_info ^(.+\.php)(/.*)$;
    fastcgi_param PATH_INFO $fastcgi_path_info; fastcgi_param HTTP_X_USER gateway;)");
  const Response response = gateway.get("/index.php/a%20b?c=d", {{"Proxy", "evil"},
                                                                 {"X-User", "evil"},
                                                                 {"X_Real", "evil"},
                                                                 {"Cookie", "a=1"},
                                                                 {"Cookie", "b=2"},
                                                                 {"X-Long", std::string(7000, 'x')}});
  for (const auto& [name, value] : Headers{{"SCRIPT_NAME", "/index.php"},
                                           {"PATH_INFO", "/a b"},
                                           {"QUERY_STRING", "c=d"},
                                           {"REQUEST_URI", "/index.php/a%20b?c=d"},
                                           {"REMOTE_ADDR", "127.0.0.1"},
                                           {"HTTP_HOST", "localhost"},
                                           {"HTTP_X_USER", "gateway"},
                                           {"HTTP_COOKIE", "a=1; b=2"},
                                           {"HTTP_X_LONG", std::string(7000, 'x')}})
    EXPECT_EQ(response.json("/" + name), value);
  EXPECT_THAT(response.body, Not(HasSubstr("evil")));
  EXPECT_EQ(gateway.get("/missing.php").status, 404);
}

TEST_F(PhpFpm, StatusesRedirectsAndErrorsReachTheirPlaces) {
  const Gateway gateway = start(R"(if (isset($_GET["header"])) header($_GET["header"]);
    if (isset($_GET["log"])) error_log($_GET["log"]); echo "body";)",
                                "fastcgi_catch_stderr fatal;");
  EXPECT_EQ(gateway.get("/?header=Status:+418").status, 418);
  EXPECT_EQ(gateway.get("/?header=Location:+/there").status, 302);
  EXPECT_EQ(gateway.get("/?header=X-Accel-Redirect:+/file.txt").body, "a file");
  EXPECT_EQ(gateway.get("/?header=Content-Length:+2").body, "bo");
  EXPECT_EQ(gateway.get("/?log=first%0Asecond").body, "body");
  EXPECT_TRUE(gateway.logs_error("second"));
  EXPECT_THAT(gateway.error_log(), Not(HasSubstr("\nsecond")));
  EXPECT_TRUE(is_error(gateway.get("/?log=fatal"), 502));
}

TEST_F(PhpFpm, AKeptConnectionServesManyRequestsAndAKilledWorkerIsAnError) {
  const Gateway gateway =
      start(R"(if (isset($_GET["die"])) { echo "part"; flush(); exec("kill -9 " . getmypid()); } echo getmypid();)",
            "fastcgi_keep_conn on;");
  const std::string worker = gateway.get("/").body;
  for (int i = 0; i < 10; ++i) EXPECT_EQ(gateway.post("/index.php", noise(1000 * i)).body, worker);
  EXPECT_THROW(gateway.get("/?die"), ConnectionClosed);
  EXPECT_EQ(gateway.get("/").status, 200);
}

TEST_F(PhpFpm, TheNextServerGetsTheBodyWhenOneIsDown) {
  const Gateway gateway{
      fmt::format("upstream php {{ server 127.0.0.1:{} max_fails=0; server unix:{}; }}", free_port(), php.socket()),
      "root .; location / { include fastcgi.conf; fastcgi_index echo.php; fastcgi_pass php; }",
      {.files = {{"echo.php", "<?php readfile('php://input');"}}}};
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(gateway.request({"PUT", "/", {}, noise(300'000)}).body == noise(300'000));
}

TEST_F(PhpFpm, TheCacheSharesAnonymousPagesAndNeverASessions) {
  const RedisServer redis;
  const Gateway gateway = start(R"(if (isset($_GET["in"])) session_start(); echo random_int(0, PHP_INT_MAX);)",
                                "cache key=$request_uri ttl=1h;", redis.block());
  EXPECT_EQ(gateway.get("/").body, gateway.get("/").body);
  EXPECT_NE(gateway.get("/?in").body, gateway.get("/?in").body);
}

}  // namespace
}  // namespace sluice::test
