#include <unistd.h>

#include <filesystem>

#include "support/harness.hpp"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;

std::string output_of(const std::vector<std::string>& command) {
  Process process{command};
  EXPECT_TRUE(eventually([&] { return !process.running(); }, 8 * patience));
  EXPECT_EQ(process.wait(), 0) << command[0] << ": " << process.err();
  return process.out();
}

TEST(Package, TheDebRunsTheMainJobUnprivilegedAndOutsideTheCheckout) {
  const TempDir folder;
  output_of({"cpack", "--config", std::string{SLUICE_BUILD_DIR} + "/CPackConfig.cmake", "-B", folder.path()});
  std::string deb;
  for (const auto& entry : fs::directory_iterator{folder.path()})
    deb = entry.path().extension() == ".deb" ? entry.path().string() : deb;
  EXPECT_THAT(output_of({"dpkg-deb", "--field", deb, "Depends"}),
              AllOf(HasSubstr("redis-server"), HasSubstr("libhiredis"), HasSubstr("libssl3")));
  output_of({"dpkg-deb", "--extract", deb, folder.path("root")});
  EXPECT_THAT(folder.read("root/usr/lib/systemd/system/sluice.service"),
              HasSubstr("ExecStart=/usr/bin/sluice -p /var/lib/sluice -c /etc/sluice/sluice.conf\n"));
  EXPECT_TRUE(file_exists(folder.path("root/etc/logrotate.d/sluice")));

  const int port = free_port();
  const std::string config = "root/etc/sluice/sluice.conf";
  folder.write(config, replace_all(replace_all(folder.read(config), ":8080", fmt::format(":{}", port)), ":9000",
                                   fmt::format(":{}", free_port())));
  fs::create_directory(folder.path("state"));
  fs::permissions(folder.path(), fs::perms::others_exec, fs::perm_options::add);
  std::vector<std::string> command{folder.path("root/usr/bin/sluice"), "-p", folder.path("state"), "-c",
                                   folder.path(config)};
  if (::geteuid() == 0) {
    ASSERT_EQ(::chown(folder.path("state").c_str(), 65534, 65534), 0);
    command.insert(command.begin(), {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"});
  }
  Process sluice{command};
  ASSERT_TRUE(eventually([&] { return contains(sluice.err(), "is ready"); })) << sluice.err();
  HttpClient client{port};
  for (int i = 0; i < 15; ++i) EXPECT_EQ(client.get("/api").status, i < 10 ? 200 : 429);
  sluice.signal(SIGINT);
  EXPECT_EQ(sluice.wait(), 0);
}

TEST(Package, AnInstallGivesFilesThatTheirToolsAcceptAndKeepsAnOperatorsOwn) {
  const TempDir prefix;
  prefix.write("etc/sluice/sluice.conf", "# mine\n");
  output_of({"cmake", "--install", SLUICE_BUILD_DIR, "--prefix", prefix.path()});
  EXPECT_EQ(prefix.read("etc/sluice/sluice.conf"), "# mine\n");

  const std::string unit = prefix.path("lib/systemd/system/sluice.service");
  const Outcome verified = run({"systemd-analyze", "verify", unit}, {.env = {"MANPATH=" + prefix.path("share/man")}});
  EXPECT_EQ(verified.status, 0);
  EXPECT_THAT(verified.out + verified.err, Not(HasSubstr("sluice.service")));
  EXPECT_THAT(lines(read_file(unit)), IsSupersetOf({"Type=notify", "User=sluice", "SystemCallFilter=@system-service"}));

  const Outcome page = run({"man", "--warnings", "-l", prefix.path("share/man/man8/sluice.8")}, {.env = {"LC_ALL=C"}});
  EXPECT_THAT(page.out, HasSubstr("USR2"));
  EXPECT_EQ(page.err, "");

  // The account exists only once the package has made it.
  prefix.write("rotation", replace_all(prefix.read("etc/logrotate.d/sluice"), "sluice sluice", "root root"));
  EXPECT_THAT(run({"logrotate", "--debug", "--state", prefix.path("state"), prefix.path("rotation")}).err,
              AllOf(HasSubstr("Handling 1 logs"), Not(HasSubstr("error: " + prefix.path()))));
}

}  // namespace
}  // namespace sluice::test
