// Slow clients do not hold a backend, and bodies that wait for them are bounded.

#include <atomic>
#include <filesystem>

#include "support/faulty_disk.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

const std::string large_bodies = "access_log off; client_max_body_size 0;";

Response post_in_chunks(const Gateway& gateway, const std::string& target, std::string_view body,
                        Headers headers = {}) {
  HttpClient client = gateway.connect();
  headers.emplace_back("Transfer-Encoding", "chunked");
  client.start({"POST", target, std::move(headers)});
  for (std::size_t at = 0; at < body.size(); at += 50'000) client.send(chunk(body.substr(at, 50'000)));
  client.send(chunk(""));
  return client.read_response();
}

/// The bytes in the gateway's open temporary files.
std::uintmax_t temporary_bytes(Gateway& gateway) {
  std::uintmax_t total = 0;
  for (const auto& entry : std::filesystem::directory_iterator{fmt::format("/proc/{}/fd", gateway.process().pid())}) {
    std::error_code closed_meanwhile;
    if (!contains(std::filesystem::read_symlink(entry, closed_meanwhile).filename().string(), "sluice-")) continue;
    const std::uintmax_t size = std::filesystem::file_size(entry, closed_meanwhile);
    total += closed_meanwhile ? 0 : size;
  }
  return total;
}

constexpr const char* django_site = R"(
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="test")

def upload(request):
    return HttpResponse(request.FILES["file"].read() if "file" in request.FILES else b"no file")

urlpatterns = [path("upload", upload), path("hello", lambda request: HttpResponse(b"hello")),
               path("large", lambda request: HttpResponse(b"x" * 20_000_000))]
application = get_wsgi_application()
)";

class Gunicorn : public Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(eventually([this] { return gateway.get("/hello").status == 200; })) << gunicorn.err();
  }
  std::string write_site() const {
    folder.write("site_under_test.py", django_site);
    return folder.path();
  }

  TempDir folder;
  int port = free_port();
  Process gunicorn{{"/usr/bin/gunicorn", "--workers=4", "--worker-class=sync", fmt::format("--bind=127.0.0.1:{}", port),
                    "--chdir=" + write_site(), "site_under_test"}};
  Gateway gateway{large_bodies, fmt::format("location / {{ proxy_pass http://127.0.0.1:{}; }}", port)};
};

TEST_F(Gunicorn, DjangoGetsAChunkedUploadWhole) {
  for (const std::size_t size : {std::size_t{100}, 3 * MiB}) {
    const std::string file = noise(size);
    const std::string form = "--b0undary\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a\"\r\n\r\n" +
                             file + "\r\n--b0undary--\r\n";
    EXPECT_TRUE(
        post_in_chunks(gateway, "/upload", form, {{"Content-Type", "multipart/form-data; boundary=b0undary"}}).body ==
        file)
        << size;
  }
}

TEST_F(Gunicorn, OthersAreAnsweredWhileFiftySlowClientsHangOn) {
  std::vector<HttpClient> slow;
  slow.reserve(50);
  for (int i = 0; i < 40; ++i) {
    slow.push_back(gateway.connect());
    slow.back().start(
        {"POST", "/upload", {{"Content-Length", "1000000"}, {"Content-Type", "multipart/form-data; boundary=b"}}});
    slow.back().send(std::string(i * 10'000, 'x'));
  }
  for (int i = 0; i < 10; ++i) {
    slow.push_back(gateway.connect());
    slow.back().start({"GET", "/large"});
    ASSERT_TRUE(slow.back().readable(patience));
  }
  EXPECT_THAT(gateway.statuses("/hello", 20), Each(200));
  EXPECT_EQ(slow.back().read_response().body.size(), 20'000'000U);
}

TEST(Gigabyte, AnUploadAndADownloadTakeUnder32MiB) {
  constexpr std::uint64_t size = 1024 * MiB;
  const std::string block = noise(256 * KiB);
  const std::string twice = block + block;
  std::atomic<std::uint64_t> intact_bytes = 0;
  std::atomic<bool> is_sent = false;
  const BodySink check = [&](std::string_view piece) {
    if (piece == std::string_view{twice}.substr(intact_bytes % block.size(), piece.size()))
      intact_bytes += piece.size();
  };
  Backend backend{[&](Call& call) {
                    read_body(call.connection, call.request, check);
                    call.reply({.headers = {{"Content-Length", std::to_string(size)}}});
                    for (std::uint64_t sent = 0; sent < size; sent += block.size()) call.send(block);
                    is_sent = true;
                  },
                  {.reads_body = false}};
  Gateway gateway{backend.upstream() + large_bodies, proxy_all};
  HttpClient client = gateway.connect();
  client.start({"PUT", "/", {{"Transfer-Encoding", "chunked"}}});
  const std::string framed = chunk(block);
  for (std::uint64_t sent = 0; sent < size; sent += block.size()) client.send(framed);
  EXPECT_EQ(backend.connections(), 0);
  client.send(chunk(""));

  ASSERT_TRUE(eventually([&] { return is_sent.load(); }, 120s)) << "the backend waited for the client";
  EXPECT_EQ(intact_bytes, size);
  EXPECT_EQ(backend.last_request().header("Content-Length"), std::to_string(size));
  Response response = read_response_head(client);
  read_body(client, response, check);
  EXPECT_EQ(intact_bytes, 2 * size);
  EXPECT_LT(gateway.process().peak_rss(), 32 * MiB);
  EXPECT_TRUE(eventually([&] { return temporary_bytes(gateway) == 0; }));
}

/// A backend that sends a large reply in chunks, and a client that reads only when the test says so.
class SlowReader : public Test {
 protected:
  bool backend_is_held_back() {
    return eventually([this] {
             const std::size_t before = written;
             return before > 0 && throughout(300ms, [&] { return written == before; });
           }) &&
           written < body.size();
  }
  bool backend_finishes() {
    return eventually([this] { return written == body.size(); });
  }
  HttpClient ask(const Gateway& gateway, std::string target = "/") {
    written = 0;
    HttpClient client = gateway.connect();
    client.start({"GET", std::move(target)});
    return client;
  }

  const std::string body = noise(48 * MiB);
  std::atomic<std::size_t> written = 0;
  Backend backend{[this](Call& call) {
    Headers headers{{"Transfer-Encoding", "chunked"}};
    const std::string& target = call.request.target;
    if (contains(target, "?")) headers.emplace_back("X-Accel-Buffering", target.substr(target.find('?') + 1));
    call.reply({.headers = headers});
    for (std::size_t at = 0; at < body.size(); at += MiB, written += MiB) call.send(chunk(body.substr(at, MiB)));
    if (target == "/broken") return call.close();
    call.send(chunk(""));
  }};
};

TEST_F(SlowReader, TheDirectivesAndTheBackendDecideWhetherItIsBuffered) {
  const Gateway gateway{backend.upstream(), R"(
    location /        { proxy_pass http://backend; }
    location /off     { proxy_pass http://backend; proxy_buffering off; }
    location /ignored { proxy_pass http://backend; proxy_ignore_headers X-Accel-Buffering; }
    location /nofile  { proxy_pass http://backend; proxy_max_temp_file_size 0; }
    location /memory  { proxy_pass http://backend; proxy_max_temp_file_size 0; proxy_buffers 64 1m; })"};
  for (const auto& [target, is_buffered] : std::vector<std::pair<std::string, bool>>{{"/", true},
                                                                                     {"/?no", false},
                                                                                     {"/off", false},
                                                                                     {"/off?yes", true},
                                                                                     {"/ignored?no", true},
                                                                                     {"/nofile", false},
                                                                                     {"/memory", true}}) {
    HttpClient client = ask(gateway, target);
    EXPECT_TRUE(is_buffered ? backend_finishes() : backend_is_held_back()) << target;
    EXPECT_TRUE(client.read_response().body == body) << target;
  }
}

TEST_F(SlowReader, PastABoundOrOnAFullDiskTheReplyGoesAtTheClientsPace) {
  const FaultyDisk disk;
  for (const std::string bound : {"proxy_max_temp_file_size 4m;", "temp_files_max_size 8m;", ""}) {
    if (bound.empty()) disk.begin("no-space");
    Gateway gateway{backend.upstream() + bound, proxy_all, {.process = disk.for_gateway()}};
    HttpClient client = ask(gateway);
    EXPECT_TRUE(backend_is_held_back()) << bound;
    EXPECT_LE(temporary_bytes(gateway), 4 * MiB) << bound;
    EXPECT_TRUE(client.read_response().body == body) << bound;
  }
}

TEST_F(SlowReader, ABufferedReplyThatBrokeOffDoesNotLookWhole) {
  const Gateway gateway{backend.upstream(), proxy_all};
  HttpClient client = ask(gateway, "/broken");
  EXPECT_TRUE(backend_finishes());
  EXPECT_THROW(client.read_response(), ConnectionClosed);
}

TEST_F(SlowReader, ItsFileGoesWhenItLeavesAndIsInTheNamedFolder) {
  Gateway gateway{backend.upstream() + "proxy_temp_path spool 1 2;", proxy_all};
  HttpClient client = ask(gateway);
  EXPECT_TRUE(backend_finishes());
  EXPECT_GT(temporary_bytes(gateway), 16 * MiB);
  EXPECT_THAT(run({"ls", "-l", fmt::format("/proc/{}/fd", gateway.process().pid())}).out,
              HasSubstr(gateway.path("spool/sluice-")));
  EXPECT_TRUE(std::filesystem::is_empty(gateway.path("spool")));
  client.reset();
  EXPECT_TRUE(eventually([&] { return temporary_bytes(gateway) == 0; }));
}

TEST(Buffering, AnUploadWithNoRoomFailsAloneAndNeverReachesTheBackend) {
  const FaultyDisk disk;
  Backend backend;
  Gateway gateway{
      backend.upstream() + large_bodies + "temp_files_max_size 2m;", proxy_all, {.process = disk.for_gateway()}};
  const auto upload = [&gateway](std::size_t size) {
    HttpClient client = gateway.connect();
    client.try_send(serialize(Request{"POST", "/", {}, noise(size)}));
    return client.read_response();
  };
  EXPECT_TRUE(is_error(upload(3 * MiB), 507));
  EXPECT_TRUE(gateway.logs_error("temp_files_max_size"));
  disk.begin("no-space");
  EXPECT_TRUE(is_error(upload(MiB), 507));
  EXPECT_TRUE(gateway.logs_error("No space left"));
  EXPECT_EQ(backend.connections(), 0);
  EXPECT_EQ(upload(KiB).status, 200);
  disk.end("no-space");
  EXPECT_TRUE(eventually([&] { return upload(2 * MiB).body == noise(2 * MiB); })) << "the space was not given back";
}

TEST(Buffering, RetriesErrorPagesAndScriptsReplayABodyThatIsOnDisk) {
  Backend failing{replies({.status = 503})};
  Backend working;
  const Gateway gateway{fmt::format("upstream both {{ server {} max_fails=0; server {} backup; }}", failing.address(),
                                    working.address()) +
                            failing.upstream("failing") + working.upstream("working") + large_bodies +
                            "proxy_intercept_errors on;",
                        R"(location /retry  { proxy_pass http://both; proxy_next_upstream http_503 non_idempotent; }
         location /page   { proxy_pass http://failing; error_page 503 = @again; }
         location /script { proxy_pass http://failing; error_page 503 = @script; }
         location @again  { proxy_pass http://working; }
         location @script { content_by_lua_block { ngx.req.read_body() ngx.print(ngx.req.get_body_data()) } })"};
  const std::string body = noise(5 * MiB);
  for (const char* target : {"/retry", "/page", "/script"}) {
    EXPECT_TRUE(post_in_chunks(gateway, target, body).body == body) << target;
    EXPECT_TRUE(failing.last_request().body == body) << target;
  }
}

TEST(Buffering, ATemporaryFolderThatCannotBeMadeIsRefusedByName) {
  const Gateway gateway{"", "return 200;", {.files = {{"taken", ""}}}};
  EXPECT_THAT(gateway.reload("client_body_temp_path taken/below;", "return 200;").err, HasSubstr("taken/below"));
  EXPECT_EQ(gateway.get("/").status, 200);
}

TEST(StuckDisk, StallsOnlyTheRequestsThatNeedIt) {
  const std::string large = noise(8 * MiB);
  Backend backend;
  for (const std::string target : {"/tiny.bin", "/medium.bin", "/large.bin", "/upload"}) {
    const FaultyDisk disk;
    const Gateway gateway{
        backend.upstream() + large_bodies,
        "root .; location = /hello { return 200; } location = /upload { proxy_pass http://backend; }",
        {.files = {{"tiny.bin", large.substr(0, KiB)}, {"medium.bin", large.substr(0, MiB)}, {"large.bin", large}},
         .process = disk.for_gateway()}};
    disk.begin("stuck");
    HttpClient waiting = gateway.connect();
    const std::string upload = large.substr(0, 100 * KiB);
    waiting.start(target == "/upload" ? Request{"POST", target, {}, upload} : Request{"GET", target});
    ASSERT_TRUE(eventually([&] { return disk.has_a_call_waiting(); })) << target;
    EXPECT_THAT(gateway.statuses("/hello", 5), Each(200)) << target;
    disk.end("stuck");
    EXPECT_TRUE(waiting.read_response().body == (target == "/upload" ? upload : read_file(gateway.path(target))))
        << target;
  }
}

}  // namespace
}  // namespace sluice::test
