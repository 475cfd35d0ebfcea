#include "support/browser.hpp"

#include <cstdlib>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "support/http_client.hpp"
#include "support/ports.hpp"
#include "support/text.hpp"

namespace sluice::test {
namespace {

using Json = nlohmann::json;

constexpr const char* in_front = "(//dialog[@open] | //body[not(//dialog[@open])])";

}  // namespace

Browser::Browser(const std::string& url, int width, int height) : port_{free_port()} {
  driver_.emplace(std::vector<std::string>{"chromedriver", fmt::format("--port={}", port_)},
                  ProcessOptions{.env = {"HOME=" + profile_.path(), "TMPDIR=" + profile_.path()}});
  if (!eventually([this] { return is_listening(port_); }))
    throw std::runtime_error{"chromedriver did not start: " + driver_->err()};
  // The sandbox cannot start as root or in most containers. Over a pipe, the browser ends when the driver does.
  const Json options{
      {"args",
       {"--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-proxy-server",
        "--remote-debugging-pipe", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"}},
      {"mobileEmulation",
       {{"deviceMetrics",
         {{"width", width}, {"height", height}, {"pixelRatio", 1}, {"touch", false}, {"mobile", false}}}}}};
  const Json wanted{
      {"acceptInsecureCerts", true}, {"goog:chromeOptions", options}, {"goog:loggingPrefs", {{"browser", "WARNING"}}}};
  const Json started =
      Json::parse(command("POST", "/session", Json{{"capabilities", {{"alwaysMatch", wanted}}}}.dump()));
  session_ = "/session/" + started.at("sessionId").get<std::string>();
  open(url);
}

Browser::~Browser() {
  try {
    command("DELETE", "");
  } catch (const std::exception&) {
    // Killing the driver ends it too.
  }
}

std::string Browser::command(const std::string& method, const std::string& path, const std::string& body) const {
  HttpClient client{port_};
  client.start({method, session_ + path, {{"Host", "localhost"}}, method == "POST" ? body : ""});
  client.readable(4 * patience);  // a first start on a busy machine is slow
  const Response response = client.read_response();
  const Json value = Json::parse(response.body).at("value");
  if (response.status != 200) throw std::runtime_error{path + ": " + value.value("message", "").substr(0, 300)};
  return value.is_string() ? value.get<std::string>() : value.dump();
}

// A page may replace an element between finding it and using it, so the two are tried together.
void Browser::act(const std::string& element, const std::string& action, const std::string& body) {
  std::string failure;
  const auto attempt = [&] {
    try {
      const Json found = Json::parse(command("POST", "/element", Json{{"using", "xpath"}, {"value", element}}.dump()));
      command("POST", fmt::format("/element/{}/{}", found.front().get<std::string>(), action), body);
      return true;
    } catch (const std::runtime_error& error) {
      failure = error.what();
      return false;
    }
  };
  if (!eventually(attempt)) throw std::runtime_error{fmt::format("{}: {}\n{}", element, failure, text())};
}

void Browser::open(const std::string& url) { command("POST", "/url", Json{{"url", url}}.dump()); }
void Browser::click(const std::string& element) { act(element, "click"); }

void Browser::press(const std::string& text) {
  click(fmt::format("{}//*[self::button[not(@disabled)] or self::a or self::summary][normalize-space()='{}']", in_front,
                    text));
}

void Browser::fill(const std::string& label, const std::string& text) {
  const std::string field =
      fmt::format("{0}//input[@aria-label='{1}' or parent::label[normalize-space(text()[1])='{1}']]", in_front, label);
  act(field, "clear");
  act(field, "value", Json{{"text", text}}.dump());
}

void Browser::type(const std::string& keys) {
  const Json focused = Json::parse(command("GET", "/element/active"));
  command("POST", fmt::format("/element/{}/value", focused.front().get<std::string>()), Json{{"text", keys}}.dump());
}

std::string Browser::evaluate(const std::string& script) {
  return command("POST", "/execute/sync", Json{{"script", script}, {"args", Json::array()}}.dump());
}

bool Browser::shows(const std::string& part) {
  return eventually([&] { return contains(text(), part); });
}

std::string Browser::complaints() {
  std::string all;
  for (const Json& entry : Json::parse(command("POST", "/se/log", R"({"type":"browser"})"))) {
    if (entry.value("source", "") != "network") all += entry.value("message", "") + '\n';
  }
  return all;
}

void Browser::photograph(const std::string& name) {
  const char* folder = std::getenv("SLUICE_SCREENSHOTS");
  if (folder != nullptr)
    write_file(fmt::format("{}/{}.png", folder, name),
               run({"base64", "-d"}, {.input = command("GET", "/screenshot")}).out);
}

void Browser::double_click(const std::string& text) {
  const std::string element = fmt::format("{}//button[normalize-space()='{}']", in_front, text);
  const Json found = Json::parse(command("POST", "/element", Json{{"using", "xpath"}, {"value", element}}.dump()));
  const Json down{{"type", "pointerDown"}, {"button", 0}};
  const Json up{{"type", "pointerUp"}, {"button", 0}};
  // A person's two clicks are far enough apart for a fast action to end between them.
  const Json steps{{{"type", "pointerMove"}, {"origin", found}, {"x", 0}, {"y", 0}},
                   down,
                   up,
                   {{"type", "pause"}, {"duration", 120}},
                   down,
                   up};
  command("POST", "/actions", Json{{"actions", {{{"type", "pointer"}, {"id", "mouse"}, {"actions", steps}}}}}.dump());
}

void Browser::emulate(const std::string& method, const std::string& parameters) {
  command("POST", "/goog/cdp/execute",
          Json{{"cmd", "Emulation." + method}, {"params", Json::parse(parameters)}}.dump());
}

}  // namespace sluice::test
