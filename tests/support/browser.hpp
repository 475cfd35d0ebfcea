#pragma once

#include <optional>
#include <string>

#include "support/process.hpp"

namespace sluice::test {

/// Headless Chromium, driven by WebDriver. It resolves no name but localhost, and takes any certificate.
/// Elements are named by XPath. A step waits for its element, and throws if that never appears.
class Browser {
 public:
  static constexpr const char* enter = "\uE007";
  static constexpr const char* tab = "\uE004";
  static constexpr const char* escape = "\uE00C";

  explicit Browser(const std::string& url, int width = 1280, int height = 860);
  ~Browser();

  void open(const std::string& url);
  void click(const std::string& element);
  /// The first button or link with this text, in the dialog if one is open.
  void press(const std::string& text);
  void double_click(const std::string& text);
  /// Calls the DevTools protocol, as to emulate a time zone or a dark theme.
  void emulate(const std::string& method, const std::string& parameters);
  /// Replaces what the field with this label holds.
  void fill(const std::string& label, const std::string& text);
  /// To whatever has the focus.
  void type(const std::string& keys);

  /// Runs a function's body, and gives what it returns: a string as it is, anything else as JSON.
  std::string evaluate(const std::string& script);
  std::string text() { return evaluate("return document.body.innerText"); }
  /// Waits for the page to show the text.
  [[nodiscard]] bool shows(const std::string& part);
  /// What scripts and the security policy have complained of, apart from failed requests.
  std::string complaints();
  /// Into $SLUICE_SCREENSHOTS, if that is set.
  void photograph(const std::string& name);

 private:
  std::string command(const std::string& method, const std::string& path, const std::string& body = "{}") const;
  void act(const std::string& element, const std::string& action, const std::string& body = "{}");

  TempDir profile_;
  int port_;
  std::optional<Process> driver_;
  std::string session_;
};

}  // namespace sluice::test
