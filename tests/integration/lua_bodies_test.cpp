// Scripts that stream a request's body, keep it in a file, or take over the connection.

#include <filesystem>

#include "support/harness.hpp"
#include "support/websocket.hpp"

namespace sluice::test {
namespace {

TEST(LuaBodies, ABodyTooLargeForMemoryIsInAFileThatGoesWithTheRequest) {
  const Backend backend{[](Call& call) { call.reply({.body = std::to_string(call.request.body.size())}); }};
  const Gateway gateway{backend.upstream() + "client_max_body_size 0; client_body_temp_path bodies;",
                        R"lua(
      location /look { content_by_lua_block {
          ngx.req.read_body()
          local file = ngx.req.get_body_file()
          ngx.print(ngx.req.get_body_data() ~= nil, " ", file and io.open(file):seek("end")) } }
      location /pass { access_by_lua_block { ngx.req.read_body() } proxy_pass http://backend; }
      location /sub  { content_by_lua_block { ngx.req.read_body() ngx.print(ngx.location.capture("/pass", { method = ngx.HTTP_PUT }).body) } }
      location /swap { access_by_lua_block { ngx.req.read_body() ngx.req.set_body_file("@PREFIX@/other") } proxy_pass http://backend; })lua",
                        {.files = {{"other", "12345"}}}};
  const std::string large(17 * MiB, 'x');
  EXPECT_EQ(gateway.post("/look", "small").body, "true nil");
  EXPECT_EQ(gateway.post("/look", std::string(MiB, 'x')).body, "true 1048576");
  EXPECT_EQ(gateway.post("/look", large).body, "false 17825792");
  EXPECT_EQ(gateway.post("/pass", large).body, "17825792");
  EXPECT_EQ(gateway.post("/sub", large).body, "17825792");
  EXPECT_EQ(gateway.post("/swap", "a").body, "5");
  EXPECT_TRUE(eventually([&] { return std::filesystem::is_empty(gateway.path("bodies")); }));
}

TEST(LuaBodies, ABackendCanBeGivenTheFileInPlaceOfTheBody) {
  const Backend backend{
      [](Call& call) { call.reply({.body = call.request.body + read_file(call.request.header("X-File"))}); }};
  const Gateway gateway{
      backend.upstream() +
          "client_body_temp_path bodies; proxy_pass_request_body off; proxy_set_header X-File $request_body_file;",
      R"(
      location /clean { client_body_in_file_only clean; proxy_pass http://backend; }
      location /kept  { client_body_in_file_only on; proxy_pass http://backend; })"};
  EXPECT_EQ(gateway.post("/kept", "first").body, "first");
  const std::string kept = backend.last_request().header("X-File");
  EXPECT_EQ(gateway.post("/clean", "second").body, "second");
  EXPECT_TRUE(eventually([&] { return !file_exists(backend.last_request().header("X-File")); }));
  EXPECT_EQ(read_file(kept), "first");
}

const std::string uploads = R"lua(client_max_body_size 0;
    location /parts { content_by_lua_block {
        local form, digest, seen = assert(require("resty.upload"):new(1000)), require("resty.md5"):new(), {}
        repeat
            local kind, value, failure = form:read()
            if not kind then return ngx.print("failed: ", failure) end
            if kind == "header" then seen[#seen + 1] = value[2] end
            if kind == "body" then digest:update(value) end
            if kind == "part_end" then seen[#seen + 1] = require("resty.string").to_hex(digest:final()) digest:reset() end
        until kind == "eof"
        ngx.print(table.concat(seen, " ")) } }
    location /md5 { content_by_lua_block { ngx.req.read_body() ngx.print(ngx.md5(ngx.req.get_body_data())) } }
    location /checked { proxy_pass http://backend; access_by_lua_block {
        local form = require("resty.upload"):new(100, 512, true)
        while assert(form:read()) ~= "eof" do end } })lua";
const Headers multipart{{"Content-Type", "multipart/form-data; boundary=\"edge\""}};

TEST(LuaBodies, AnUploadIsReadPieceByPiece) {
  const Backend backend;
  const Gateway gateway{backend.upstream(), uploads};
  const std::string file = noise(300'000) + "\r\n--edg";
  const std::string body =
      "ignored\r\n--edge\r\nName: one\r\n\r\n" + file + "\r\n--edge\r\nName: two\r\n\r\n\r\n--edge--\r\n";
  EXPECT_EQ(gateway.post("/parts", body, multipart).body,
            "one " + gateway.post("/md5", file).body + " two d41d8cd98f00b204e9800998ecf8427e");
  EXPECT_EQ(gateway.post("/parts", body.substr(0, 5000), multipart).body, "failed: closed");
  EXPECT_THAT(gateway.post("/parts", "--edge\r\n" + std::string(600, 'h'), multipart).body,
              StartsWith("failed: line too long"));
  EXPECT_TRUE(gateway.post("/checked", body, multipart).body == body);
}

TEST(LuaBodies, AReadThatTimesOutLosesNothingAndACutBodyIsNotWhole) {
  const Gateway gateway{"", R"lua(location / { content_by_lua_block {
      local socket = ngx.req.socket()
      socket:settimeout(20)
      local _, cause, first = socket:receive(10)
      ngx.log(ngx.ERR, ngx.var.uri, " ", cause)
      socket:settimeout(60000)
      local rest, failure = socket:receive("*a")
      ngx.log(ngx.ERR, ngx.var.uri, " gave ", rest and first .. rest or failure) } })lua"};
  for (const std::string target : {"/whole", "/cut"}) {
    HttpClient client = gateway.connect();
    client.send("POST " + target + " HTTP/1.1\r\nHost: a\r\nContent-Length: 10\r\n\r\nfirst");
    ASSERT_TRUE(gateway.logs_error(target + " timeout"));
    target == "/whole" ? client.send("later") : client.shutdown_write();
    EXPECT_TRUE(gateway.logs_error(target + (target == "/whole" ? " gave firstlater" : " gave client aborted")));
  }
}

const std::string sockets = R"lua(
    location /chat { content_by_lua_block {
        local socket, failure = require("resty.websocket.server"):new { max_payload_len = 100000 }
        if not socket then return ngx.print(failure) end
        while true do
            local data, kind = socket:recv_frame()
            if not data or kind == "close" then return socket:send_close(1000, "bye") end
            if kind == "ping" then socket:send_pong(data) else socket:send_text("echo: " .. data) end
        end } }
    location /client { content_by_lua_block {
        local socket = require("resty.websocket.client"):new { max_payload_len = 100000 }
        assert(socket:connect("ws://127.0.0.1:" .. ngx.var.arg_port .. "/chat"))
        for _, size in ipairs { 0, 200, 70000 } do
            socket:send_text(("x"):rep(size))
            ngx.print(#socket:recv_frame(), " ")
        end
        socket:send_ping("p")
        ngx.print(table.concat({ socket:recv_frame() }, " "), " ")
        socket:send_close(1000)
        ngx.print(table.concat({ socket:recv_frame() }, " ")) } }
    location /raw { content_by_lua_block {
        local socket = ngx.req.socket(true)
        socket:send("own words: " .. socket:receive() .. "\n")
        error("oops") } })lua";

TEST(LuaRawSocket, CarriesAWebSocket) {
  const Gateway gateway{"gzip on; gzip_types *; gzip_min_length 0;", sockets};
  HttpClient client = gateway.connect();
  client.send(serialize(websocket_request("/chat")) + websocket_frame("early", true));
  const Response head = read_response_head(client);
  EXPECT_EQ(head.status, 101);
  EXPECT_EQ(head.header("Sec-WebSocket-Accept"), "ICX+Yqv66kxgM0FcWaLWlFLwTAI=");
  EXPECT_EQ(read_websocket_frame(client), "echo: early");
  client.send(websocket_frame("unmasked", false));
  EXPECT_EQ(client.read_to_end(), "");
  EXPECT_EQ(gateway.get(fmt::format("/client?port={}", gateway.port())).body, "6 206 70006 p pong bye close 1000");
  EXPECT_THAT(gateway.get("/chat").body, StartsWith("bad \"upgrade\""));
}

TEST(LuaRawSocket, WhatFollowsOnItIsNeverTakenForARequest) {
  const Gateway gateway{"", sockets};
  HttpClient client = gateway.connect();
  client.send("GET /raw HTTP/1.1\r\nHost: a\r\n\r\nhello\nGET /chat HTTP/1.1\r\nHost: a\r\n\r\n");
  EXPECT_EQ(client.read_to_end(), "own words: hello\n");
}

}  // namespace
}  // namespace sluice::test
