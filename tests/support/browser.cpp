#include "support/browser.hpp"

namespace sluice::test {

Browser::Browser(const std::string& url, const std::vector<std::string>& flags) {
  // The sandbox cannot start as root or in most containers. A debugging port keeps a headless browser open.
  std::vector<std::string> command{"chromium",
                                   "--headless",
                                   "--no-sandbox",
                                   "--disable-gpu",
                                   "--disable-dev-shm-usage",
                                   "--disable-background-networking",
                                   "--no-proxy-server",
                                   "--remote-debugging-port=0",
                                   "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
                                   "--user-data-dir=" + profile_.path()};
  command.insert(command.end(), flags.begin(), flags.end());
  command.push_back(url);
  process_.emplace(command, ProcessOptions{.env = {"HOME=" + profile_.path()}});
}

// Asked to end, it takes its own children with it.
Browser::~Browser() {
  process_->signal(SIGTERM);
  std::ignore = eventually([this] { return !process_->running(); });
}

}  // namespace sluice::test
