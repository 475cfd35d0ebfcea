// Spans, as a collector decodes them with OpenTelemetry's own schema.

#include "support/database.hpp"
#include "support/harness.hpp"
#include "support/json.hpp"

namespace sluice::test {
namespace {

class Tracing : public Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(eventually([this] { return is_listening(http_port); })) << collector.err();
  }

  std::string exporter(const std::string& more = "interval 50ms;") const {
    return fmt::format("access_log off; otel_exporter {{ endpoint 127.0.0.1:{}; {} }}", grpc_port, more);
  }
  std::vector<std::string> spans(std::size_t count) const {
    EXPECT_TRUE(eventually([&] { return lines(collector.out()).size() >= count; }))
        << collector.out() << collector.err();
    return lines(collector.out());
  }
  static std::string span_with(const std::vector<std::string>& all, const std::string& part) {
    const auto found = std::ranges::find_if(all, [&part](const std::string& span) { return contains(span, part); });
    return found == all.end() ? "{}" : *found;
  }

  const std::string trace_id = "0af7651916cd43dd8448eb211c80319c";
  const Headers traced{{"traceparent", "00-" + trace_id + "-b7ad6b7169203331-01"}, {"tracestate", "shop=1"}};
  const int grpc_port = free_port();
  const int http_port = free_port();
  Process collector{{"node", source_path("tests/integration/collector/collector.js"), std::to_string(grpc_port),
                     std::to_string(http_port)},
                    {.env = {"NODE_PATH=" SLUICE_BUILD_DIR "/collector/node_modules"}}};
  Backend backend;
};

TEST_F(Tracing, TwoGatewaysAndTheirCallsFormOneTrace) {
  const RedisServer redis;
  const std::string common = "otel_trace on; otel_trace_context propagate;";
  const Gateway inner{exporter() + common + backend.upstream() + "otel_service_name inner;",
                      "location /in { proxy_pass http://backend; }"};
  const Gateway outer{exporter("interval 50ms; header X-Token right;") + common + redis.block() +
                          fmt::format(R"(otel_service_name outer; otel_resource_attr site eu;
          rate_limit_zone z key=a rate=5/1h; upstream next {{ server 127.0.0.1:{}; server 127.0.0.1:{} backup; }})",
                                      free_port(), inner.port()),
                      "location /in { rate_limit z; otel_span_name order; otel_span_attr user $arg_user; add_header "
                      "X-Trace $otel_trace_id; proxy_pass http://next; }"};
  EXPECT_EQ(outer.get("/in?user=%ff\xff&token=hunter2", traced).header("X-Trace"), trace_id);

  const std::vector<std::string> all = spans(6);
  EXPECT_THAT(all, AllOf(SizeIs(6),
                         Each(AllOf(HasSubstr(trace_id), HasSubstr(R"("isTimely":true)"), Not(HasSubstr("hunter2"))))));
  const std::string first = span_with(all, R"("name":"order")");
  EXPECT_EQ(json_at(first, "/parentSpanId") + json_at(first, "/kind") + json_at(first, "/traceState"),
            "b7ad6b71692033312shop=1");
  EXPECT_EQ(json_at(first, "/resource") + json_at(first, "/token"), R"({"service.name":"outer","site":"eu"}right)");
  EXPECT_EQ(json_at(first, "/attributes/http.status_code") + json_at(first, "/attributes/user"), "200%ff%FF");
  const std::string attempt = span_with(all, fmt::format(R"("net.peer.name":"127.0.0.1:{}")", inner.port()));
  for (const std::string& child :
       {attempt, span_with(all, "redis rate limit"), span_with(all, R"("status":{"code":2})")})
    EXPECT_EQ(json_at(child, "/parentSpanId"), json_at(first, "/spanId")) << child;
  EXPECT_EQ(json_at(span_with(all, R"("name":"/in")"), "/parentSpanId"), json_at(attempt, "/spanId"));
  EXPECT_EQ(backend.last_request().header("traceparent"),
            fmt::format("00-{}-{}-01", trace_id, json_at(span_with(all, backend.address()), "/spanId")));
  EXPECT_EQ(backend.last_request().header("tracestate"), "shop=1");
}

TEST_F(Tracing, CallsOfSubrequestsAndScriptsBelongToTheRequest) {
  const RedisServer redis;
  const Database database;
  const Gateway gateway{
      redis.block() + database.block() +
          fmt::format("otel_trace on; otel_exporter {{ endpoint http://127.0.0.1:{}/v1/traces; interval 50ms; }}",
                      http_port),
      R"(location = / { auth_request /count; content_by_lua_block { ngx.location.capture("/row") ngx.exec("/last") } }
         location = /count { redis_command INCR visits; }
         location = /row { mysql_query db "SELECT 1 AS one"; }
         location = /last { return 503; })"};
  EXPECT_EQ(gateway.get("/", traced).status, 503);
  const std::vector<std::string> all = spans(3);
  const std::string request = span_with(all, R"("name":"/last")");
  EXPECT_EQ(json_at(request, "/status/code") + json_at(request, "/parentSpanId"), "2");
  for (const char* name : {"redis INCR", "mysql db"})
    EXPECT_EQ(json_at(span_with(all, name), "/parentSpanId"), json_at(request, "/spanId")) << name;
  EXPECT_THAT(all, Each(Not(HasSubstr(trace_id))));
}

TEST_F(Tracing, AShareIsSampledUnlessTheParentHasChosen) {
  Gateway gateway{exporter("interval 1h;") + backend.upstream() + "otel_trace 10%; otel_trace_context propagate;",
                  "location / { proxy_pass http://backend; }"};
  gateway.statuses("/", 400);
  const auto is_sampled = [](const Request& request) { return request.header("traceparent").ends_with("-01"); };
  const std::ptrdiff_t sampled = std::ranges::count_if(backend.requests(), is_sampled);
  EXPECT_THAT(sampled, AllOf(Gt(10), Lt(80)));
  for (int i = 0; i < 10; ++i) gateway.get("/", traced);
  gateway.get("/", {{"traceparent", "00-" + trace_id + "-0000000000000000-01"}, {"tracestate", "a=1"}});
  EXPECT_THAT(backend.last_request().header("traceparent") + backend.last_request().header("tracestate"),
              Not(AnyOf(HasSubstr(trace_id), HasSubstr("a=1"))));
  const auto expected = static_cast<std::size_t>(2 * std::ranges::count_if(backend.requests(), is_sampled));
  ASSERT_EQ(gateway.stop(), 0);
  EXPECT_EQ(spans(expected).size(), expected);
  EXPECT_EQ(occurrences(collector.out(), trace_id), 20U);
}

TEST_F(Tracing, NoParameterIsExportedAndAFailedGrpcCallIsAnError) {
  const Gateway gateway{exporter() + "otel_trace ON;", "add_header grpc-status 13; location / { respond 200; }"};
  for (const char* target : {"/a?code=hunter2", "/a;jsessionid=hunter2", "/a?%74oken=hunter2"}) gateway.get(target);
  for (const std::string& span : spans(3)) {
    EXPECT_EQ(json_at(span, "/attributes/http.target"), "/a");
    EXPECT_EQ(json_at(span, "/status/code") + ' ' + json_at(span, "/attributes/rpc.grpc.status_code"), "2 13");
  }
}

TEST_F(Tracing, NeitherAnEarlyReadNorTheClientOverridesTheLocationsContext) {
  const std::string routes = R"(set $early $otel_trace_id;
      location /public { otel_trace_context inject; proxy_pass http://backend; }
      location /inside { otel_trace_context propagate; proxy_pass http://backend; })";
  Headers headers = traced;
  headers.emplace_back("Connection", "traceparent");
  for (const std::string context : {"ignore", "propagate"}) {
    const Gateway gateway{backend.upstream() + "otel_trace_context " + context + ';', routes};
    gateway.get("/public", headers);
    EXPECT_THAT(backend.last_request().header("traceparent"), AllOf(StartsWith("00-"), Not(HasSubstr(trace_id))));
    gateway.get("/inside", headers);
    EXPECT_THAT(backend.last_request().header("traceparent"), HasSubstr(trace_id));
  }
}

TEST_F(Tracing, AFailingOrFrozenCollectorCostsOnlySpans) {
  const std::string server = "location = / { otel_trace on; respond 200; } location = /metrics { metrics; }";
  const std::string dropped = R"(sluice_otel_spans_total{result="dropped"})";
  const Gateway refused{exporter("interval 50ms; header X-Token wrong;"), server};
  refused.statuses("/", 3);
  EXPECT_TRUE(eventually([&] { return refused.metric(dropped) == 3; }));
  EXPECT_TRUE(refused.logs_error("gRPC status 16"));

  const Gateway gateway{exporter("interval 1h; batch_size 5; batch_count 2;"), server};
  collector.freeze();
  EXPECT_THAT(gateway.statuses("/", 50), Each(200));
  EXPECT_TRUE(eventually([&] { return gateway.metric(dropped) == 40; }));
  collector.thaw();
  EXPECT_TRUE(eventually([&] { return gateway.metric(R"(sluice_otel_spans_total{result="exported"})") == 10; }));
}

}  // namespace
}  // namespace sluice::test
