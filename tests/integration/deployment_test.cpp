// The files for containers and for monitoring, as far as they can be tried without a container engine.

#include <csignal>

#include "support/harness.hpp"

namespace sluice::test {
namespace {

std::string deployed(const std::string& name) { return source_path("deploy/" + name); }

/// Runs Python with the file's YAML documents as `documents`.
std::string from_yaml(const std::string& file, const std::string& code) {
  const Outcome outcome =
      run({"/usr/bin/python3", "-c",
           "import sys, yaml\ndocuments = list(yaml.safe_load_all(open(sys.argv[1])))\n" + code, file});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return outcome.out;
}

TEST(Container, AsProcessOneItReapsOrphansReloadsAndDrainsOnAReadOnlyRoot) {
  if (run({"unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "true"}).status != 0)
    GTEST_SKIP() << "this user may not make namespaces";
  const TempDir state;
  const int port = free_port();
  Backend backend{held};
  write_file(state.path("sluice.conf"),
             fmt::format(R"(daemon on; error_log stderr notice; http {{ server {{ listen 127.0.0.1:{};
      location /slow {{ proxy_pass http://{}; }} location /count {{ redis_command INCR visits; }}
      location /orphan {{ content_by_lua_block {{ os.execute("sleep 0.1 &") }} }}
      location /processes {{ content_by_lua_block {{ ngx.print(io.popen("id -u; cat /proc/[0-9]*/comm; touch /probe 2>&1"):read("*a")) }} }} }} }})",
                         port, backend.address()));
  const std::string steps =
      R"(mount --bind "$1" "$1" && mount -o remount,bind,ro / && exec unshare --map-user=12345 --map-group=12345 "$2" -p "$1" -c sluice.conf)";
  Process container{{"unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc", "sh", "-c", steps, "sh",
                     state.path(), sluice_binary()},
                    {.env = {"TMPDIR=" + state.path()}}};
  ASSERT_TRUE(eventually([&] { return contains(container.err(), "is ready"); })) << container.err();
  const pid_t first = container.children().at(0);
  const auto get = [port](const char* target) { return HttpClient{port}.get(target); };
  EXPECT_EQ(get("/count").status, 200);
  EXPECT_THAT(get("/processes").body, AllOf(StartsWith("12345\n"), HasSubstr("Read-only file system")));
  get("/orphan");
  EXPECT_TRUE(eventually([&] { return !contains(get("/processes").body, "sleep"); }));

  for (const auto& [signal, news] :
       std::vector<std::pair<int, std::string>>{{SIGHUP, "was reloaded"}, {SIGUSR2, "start a new container"}}) {
    ::kill(first, signal);
    const std::string& wanted = news;
    EXPECT_TRUE(eventually([&] { return contains(container.err(), wanted); })) << container.err();
  }
  HttpClient client{port};
  client.start({"GET", "/slow"});
  ASSERT_TRUE(backend.receives(1));
  ::kill(first, SIGTERM);
  ASSERT_TRUE(eventually([&] { return contains(container.err(), "draining"); }));
  backend.release();
  EXPECT_EQ(client.read_response().status, 200);
  client.close();
  EXPECT_EQ(container.wait(), 0);
}

TEST(Container, TheComposeFileAndEveryConfigurationAreValid) {
  const TempDir prefix;
  const ProcessOptions secrets{.env = {"ADMIN_TOKEN=0123456789abcdef"}};
  const Outcome composed = run({"docker-compose", "-f", deployed("compose.yaml"), "config", "--services"}, secrets);
  EXPECT_THAT(lines(composed.out), IsSupersetOf({"gateway-1", "gateway-2", "gateway-3", "redis"})) << composed.err;

  write_file(prefix.path("kubernetes.conf"),
             from_yaml(deployed("kubernetes.yaml"), "print(documents[0]['data']['sluice.conf'])"));
  for (const std::string& file : {deployed("image.conf"), deployed("compose.conf"), prefix.path("kubernetes.conf")}) {
    const Outcome checked = run_sluice({"-t", "-p", prefix.path(), "-c", file}, secrets);
    EXPECT_EQ(checked.status, 0) << checked.err;
  }
  const std::string probes = from_yaml(deployed("kubernetes.yaml"), R"(
pod = next(each for each in documents if each['kind'] == 'Deployment')['spec']['template']['spec']
for probe in 'readinessProbe', 'livenessProbe':
    print('location = ' + pod['containers'][0][probe]['httpGet']['path'] + ' '))");
  for (const std::string& location : lines(probes))
    EXPECT_THAT(read_file(prefix.path("kubernetes.conf")), HasSubstr(location));
}

TEST(Monitoring, TheAlertRulesPassTheirTests) {
  for (const std::vector<std::string>& words : {std::vector<std::string>{"promtool", "check", "rules", "alerts.yaml"},
                                                {"promtool", "test", "rules", "alerts_test.yaml"}}) {
    const Outcome outcome = run(words, {.folder = deployed("monitoring")});
    EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  }
}

TEST(Monitoring, EveryQueryOfTheDashboardFindsDataInTheDemo) {
  const Gateway demo{WholeFile{replace_all(replace_all(read_file(source_path("config/sluice.conf")), "8080", "@PORT@"),
                                           "9000", std::to_string(free_port()))}};
  const TempDir folder;
  const int port = free_port();
  write_file(folder.path("prometheus.yaml"), fmt::format("scrape_configs: [{{job_name: sluice, scrape_interval: 250ms, "
                                                         "static_configs: [{{targets: ['127.0.0.1:{}']}}]}}]",
                                                         demo.port()));
  const Process prometheus{{"prometheus", "--config.file=prometheus.yaml", "--storage.tsdb.path=data",
                            fmt::format("--web.listen-address=127.0.0.1:{}", port)},
                           {.folder = folder.path()}};
  ASSERT_TRUE(eventually([port] { return is_listening(port); })) << prometheus.err();

  const std::vector<std::string> queries = lines(from_yaml(deployed("monitoring/dashboard.json"), R"(
import urllib.parse
for panel in documents[0]['panels']:
    for target in panel['targets']:
        print(urllib.parse.quote(target['expr'].replace('$__rate_interval', '1m').replace('$instance', '.*'))))"));
  ASSERT_GT(queries.size(), 10U);
  const auto answer_to = [&](const std::string& query) {
    for (const char* target : {"/api", "/cached/a", "/redis/visits"}) demo.get(target);
    return HttpClient{port}.get("/api/v1/query?query=" + query).body;
  };
  // Prometheus takes five seconds to find its targets.
  ASSERT_TRUE(eventually([&] { return contains(answer_to("up"), "value"); }));
  for (const std::string& query : queries)
    EXPECT_TRUE(eventually([&] {
      return contains(answer_to(query), R"("value":[)") && !contains(answer_to(query), "NaN");
    })) << query;
}

}  // namespace
}  // namespace sluice::test
