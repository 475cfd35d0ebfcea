#include "support/parity.hpp"

#include <algorithm>

#include "support/harness.hpp"
#include "support/nginx.hpp"

namespace sluice::test {
namespace {

void application(Call& call) {
  Response response{.headers = {{"Content-Type", "text/x-backend"}}, .body = "from the backend"};
  const std::string status = call.request.header("X-Status");
  if (status != absent) response.status = std::stoi(status);
  if (response.status == 204 || response.status == 304) response = {.status = response.status};
  // Lets a row say what the backend answers: `X-Reply: Name=value`.
  for (const auto& field : header_values(call.request.headers, "X-Reply")) {
    response.headers.emplace_back(field.substr(0, field.find('=')), field.substr(field.find('=') + 1));
  }
  call.reply(response);
}

/// Fields by name, as only the order among those of one name carries meaning.
std::string describe(Headers headers, const std::vector<std::string>& ignored) {
  for (auto& field : headers) field.first = lowercase(field.first);
  std::stable_sort(headers.begin(), headers.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  std::string text;
  for (const auto& [name, value] : headers) {
    if (std::count(ignored.begin(), ignored.end(), name) == 0) text += fmt::format("{}: {}\n", name, value);
  }
  return text;
}

struct Answer {
  Response response;
  std::vector<Request> forwarded;
  int port;

  std::string text(bool with_body) const {
    std::vector<std::string> ignored{"connection", "content-length", "transfer-encoding", "via"};
    std::string result;
    for (const auto& request : forwarded) {
      result += fmt::format("{} {} {}\n{}{}\n", request.method, request.target, request.version,
                            describe(request.headers, ignored), request.body);
    }
    // Sluice also tells a client that it has refused when to come back.
    ignored.insert(ignored.end(), {"date", "server", "retry-after"});
    if (!with_body) ignored.emplace_back("content-type");
    result += fmt::format("=> {}\n{}{}", response.status, describe(response.headers, ignored),
                          with_body ? response.body : "");
    return replace_all(result, std::to_string(port), "PORT");
  }
};

Answer ask(const HttpServer& server, const Backend& backend, const Row& row) {
  const auto before = static_cast<std::ptrdiff_t>(backend.requests().size());
  Answer answer{.response = {.status = no_reply}, .port = server.port()};
  HttpClient client = server.connect();
  client.start({row.method, row.target, row.headers, row.body});
  if (!client.closed_by_peer()) answer.response = client.read_response(row.method);
  answer.forwarded = backend.requests();
  answer.forwarded.erase(answer.forwarded.begin(), answer.forwarded.begin() + before);
  return answer;
}

}  // namespace

Response expect_same_answer(const HttpServer& nginx, const HttpServer& gateway, const Backend& backend,
                            const Row& row) {
  const Answer expected = ask(nginx, backend, row);
  // The pages that nginx makes itself are HTML, and Sluice's are JSON.
  const bool with_body = !expected.response.header("Content-Type").starts_with("text/html") ||
                         expected.response.header("ETag") != absent || expected.response.status < 300;
  EXPECT_EQ(ask(gateway, backend, row).text(with_body), expected.text(with_body));
  return expected.response;
}

void expect_same_answers(std::string_view servers, const std::vector<Row>& rows) {
  Backend backend{application};
  const std::string http = fmt::format("default_type text/plain; proxy_http_version 1.1; {} {}", backend.upstream(),
                                       replace_all(std::string{servers}, "@BACKEND@", backend.address()));
  const Nginx nginx{http};
  const Gateway gateway{WholeFile{"events {} http { " + http + " }"}};

  for (const Row& row : rows) {
    SCOPED_TRACE(fmt::format("{} {} {}", row.method, row.target, describe(row.headers, {})));
    EXPECT_EQ(expect_same_answer(nginx, gateway, backend, row).status, row.status) << "nginx's own answer";
  }
}

}  // namespace sluice::test
