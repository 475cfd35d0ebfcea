#include "server/command_line.hpp"

#include <cstdio>

#include <CLI/CLI.hpp>
#include <boost/version.hpp>
#include <fmt/core.h>
#include <hiredis/hiredis.h>
#include <openssl/crypto.h>

#include "pipeline/core_settings.hpp"
#include "server/control.hpp"
#include "server/daemon.hpp"
#include "server/replay.hpp"

namespace sluice {
namespace {

constexpr std::string_view usage =
    R"(Usage: sluice [-?hvVtTq] [-s signal] [-p prefix] [-c file] [-e log] [-g directives]
       sluice replay [-p prefix] [-c file] [--host name] [--top count] [--json] access-log...

Options:
  -?,-h         : show this help
  -v            : show the version
  -V            : show the version and the libraries
  -t            : test the configuration
  -T            : test the configuration, and print it
  -q            : print only errors while testing
  -s signal     : tell the running daemon to stop, quit, reload or reopen
  -p prefix     : where relative paths start (default: the current folder)
  -c file       : the configuration (default: config/sluice.conf)
  -e log        : the error log, unless the configuration names one (default: stderr)
  -g directives : top-level directives to add to the configuration

replay runs access logs through the configuration's limits, and prints whom they would have refused:
  --host name   : the host of lines that name none
  --top count   : how many keys to list for each zone (default: 20)
  --json        : print JSON in place of a table
)";

struct Flags {
  bool help = false;
  bool version = false;
  bool libraries = false;
  bool test = false;
  bool dump = false;
  bool quiet = false;
  std::string signal;
  ConfigSource source;
  ReplayOptions replay;
};

Flags parse_flags(int argc, char** argv) {
  Flags flags;
  std::string prefix = ".";
  std::string file = "config/sluice.conf";
  CLI::App parser;
  parser.set_help_flag();
  parser.option_defaults()->take_last();
  parser.add_flag("-h,-?,--help", flags.help);
  parser.add_flag("-v,--version", flags.version);
  parser.add_flag("-V", flags.libraries);
  parser.add_flag("-t", flags.test);
  parser.add_flag("-T", flags.dump);
  parser.add_flag("-q", flags.quiet);
  parser.add_option("-s", flags.signal)->check(CLI::IsMember({"stop", "quit", "reload", "reopen"}));
  parser.add_option("-p", prefix);
  parser.add_option("-c", file);
  parser.add_option("-e", flags.source.error_log);
  parser.add_option("-g", flags.source.global_directives);
  CLI::App* replay = parser.add_subcommand("replay")->fallthrough();
  replay->add_option("access-log", flags.replay.logs)->take_all();
  replay->add_option("--host", flags.replay.host);
  replay->add_option("--top", flags.replay.most_keys)->check(CLI::Range(1, 1'000'000));
  replay->add_flag("--json", flags.replay.as_json);
  parser.parse(argc, argv);
  if (replay->parsed() && flags.replay.logs.empty() && !flags.help) throw CLI::RequiredError{"access-log"};
  flags.source.prefix = std::filesystem::absolute(prefix).lexically_normal();
  flags.source.file = (flags.source.prefix / file).lexically_normal();
  return flags;
}

void print_version(bool with_libraries) {
  fmt::print(stderr, "sluice version: sluice/{}\n", SLUICE_VERSION);
  if (!with_libraries) return;
  fmt::print(stderr, "built by compiler {} with Boost {}.{}, hiredis {}.{}.{} and {}\n", __VERSION__,
             BOOST_VERSION / 100000, BOOST_VERSION / 100 % 1000, HIREDIS_MAJOR, HIREDIS_MINOR, HIREDIS_PATCH,
             OpenSSL_version(OPENSSL_VERSION));
}

int test_configuration(const Flags& flags, std::span<const FeatureFactory> features) {
  const std::string file = flags.source.file.string();
  ProcessState process;
  try {
    const auto configuration = load_configuration(flags.source, features, process);
    for (const std::string& warning : configuration->warnings) fmt::print(stderr, "sluice: [warn] {}\n", warning);
    if (!flags.quiet) fmt::print(stderr, "sluice: configuration file {} test is successful\n", file);
    if (!flags.dump) return 0;
    for (const SourceFile& source : configuration->tree.files) {
      fmt::print("# configuration file {}:\n{}\n", source.name, source.text);
    }
    return 0;
  } catch (const ConfigError& error) {
    fmt::print(stderr, "{}sluice: configuration file {} test failed\n", emergency_lines(error), file);
    return 1;
  }
}

int signal_daemon(const Flags& flags) {
  const ConfigTree tree = skim_config(flags.source, "pid");
  const ControlReply reply = send_control_command(pid_file_of(*tree.root, flags.source.prefix), flags.signal);
  fmt::print(stderr, "{}", reply.text);
  return reply.ok ? 0 : 1;
}

}  // namespace

int run_command_line(int argc, char** argv, std::span<const FeatureFactory> features) {
  // Threads that use OpenSSL, such as one that connects to MySQL, may still be running when the process exits.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  try {
    const Flags flags = parse_flags(argc, argv);
    const bool informs = flags.help || flags.version || flags.libraries;
    if (informs) print_version(flags.libraries);
    if (flags.help) fmt::print(stderr, "{}", usage);
    if (flags.test || flags.dump) return test_configuration(flags, features);
    if (informs) return 0;
    if (!flags.signal.empty()) return signal_daemon(flags);
    if (!flags.replay.logs.empty()) {
      ProcessState process;
      replay_logs(*load_configuration(flags.source, features, process), flags.replay);
      return 0;
    }
    run_daemon(flags.source, Invocation::of(argc, argv), features);
    return 0;
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "sluice: {}\n{}", error.what(), usage);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}", emergency_lines(error));
  }
  return 1;
}

}  // namespace sluice
