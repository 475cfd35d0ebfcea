#include "support/database.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

const std::string queries = R"sql(
    location = /hello { respond 200 hello; }
    location = /one   { mysql_query db "SELECT 1 AS one" single; }
    location = /sleep { mysql_query db "SELECT SLEEP(?) AS slept" $arg_s single; })sql";

TEST(Mysql, TypesComeThroughWithoutLoss) {
  const Database database;
  database.execute(R"(
      CREATE TABLE kinds (n INT, big BIGINT, huge BIGINT UNSIGNED, price DECIMAL(30,10), f FLOAT, d DOUBLE, t TEXT,
                          b BLOB, day DATE, moment DATETIME(6), span TIME, flags BIT(10));
      INSERT INTO kinds VALUES (NULL, -9007199254740993, 18446744073709551615, 12345678901234567890.0123456789, 0.1,
                                0.1, '"🎉"\n', X'00FF10', '2024-02-29', '2024-02-29 23:59:59.000001', '-800:00:00', 513))");
  const Gateway gateway{database.block(), R"(location / { mysql_query db "SELECT * FROM kinds"; })"};
  EXPECT_THAT(
      gateway.get("/").body,
      HasSubstr(R"("data":[{"n":null,"big":-9007199254740993,"huge":18446744073709551615,)"
                R"("price":"12345678901234567890.0123456789","f":0.1,"d":0.1,"t":"\"🎉\"\n","b":"AP8Q",)"
                R"("day":"2024-02-29","moment":"2024-02-29 23:59:59.000001","span":"-800:00:00","flags":513}])"));
}

TEST(Mysql, ValuesAreOnlyEverBoundAndErrorsShowNoSql) {
  const Database database;
  database.execute(
      "CREATE TABLE users (id INT PRIMARY KEY AUTO_INCREMENT, name TEXT);\nDELIMITER //\n"
      "CREATE PROCEDURE twice() BEGIN SELECT 1 AS a; SELECT 2 AS b; END//");
  const Gateway gateway{database.block("timeout 10s; connections 1;"), R"sql(
      location = /add     { mysql_query db "INSERT INTO users (name) VALUES (?)" $json_name; }
      location = /find    { mysql_query db "SELECT id FROM users WHERE name = ?" $json_name single; }
      location = /list    { mysql_query db "SELECT name FROM users ORDER BY id LIMIT ?" $arg_n; }
      location = /call    { mysql_query db "CALL twice()"; }
      location = /wrong   { mysql_query db "SELECT secret_column FROM users" single; }
      location = /endless { mysql_query db "SELECT REPEAT('x', 1000) AS x FROM seq_1_to_1000000"; })sql" +
                                                                           queries};
  const std::string sly = R"({"name":"' OR 1=1 -- "})";
  EXPECT_EQ(gateway.post("/add", "{}").json("/data/insert_id"), "1");
  EXPECT_TRUE(is_error(gateway.post("/find", sly), 404));
  EXPECT_EQ(gateway.post("/add", sly).json("/data/affected_rows"), "1");
  EXPECT_EQ(gateway.post("/find", sly).json("/data/id"), "2");
  EXPECT_EQ(gateway.get("/list?n=1").json("/data"), R"([{"name":null}])");
  EXPECT_EQ(gateway.get("/list?n=0").json("/data"), "[]");
  for (int i = 0; i < 2; ++i) EXPECT_EQ(gateway.get("/call").json("/data"), R"([{"a":1}])");

  const Response wrong = gateway.get("/wrong");
  EXPECT_TRUE(is_error(wrong, 502));
  EXPECT_THAT(wrong.body, Not(HasSubstr("secret_column")));
  EXPECT_TRUE(gateway.logs_error("secret_column"));
  EXPECT_EQ(gateway.get("/endless").json("/error"), "result_too_large");
  EXPECT_EQ(gateway.get("/one").json("/data/one"), "1");
}

TEST(Mysql, ThePoolIsBoundedAndComesBackAfterARestart) {
  Database database;
  const Gateway gateway{database.block("timeout 10s; connections 2;"), queries, {.main = "worker_processes 1;"}};
  in_parallel(12, [&](int) { EXPECT_EQ(gateway.get("/sleep?s=0.02").status, 200); });
  EXPECT_THAT(database.execute("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE USER = 'app'"),
              AnyOf("1\n", "2\n"));
  database.stop();
  EXPECT_TRUE(is_error(gateway.get("/one"), 503));
  database.start();
  EXPECT_TRUE(eventually([&] { return gateway.get("/one").status == 200; }));
  EXPECT_THAT(gateway.error_log(), Not(HasSubstr(Database::password)));
}

// Whether the connections use TLS.
class MysqlStalls : public TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(Tls, MysqlStalls, Bool());

TEST_P(MysqlStalls, HoldUpNoOtherRouteAndEndInATimeout) {
  Authority authority;
  const Certificate own = authority.issue("db", "IP:127.0.0.1");
  Database database{{"--ssl-cert=" + own.file, "--ssl-key=" + own.key}};
  const std::string tls = GetParam() ? "tls on; tls_trusted_certificate " + authority.file() + ";" : "";
  const Gateway gateway{database.block("timeout 2s;" + tls), queries, {.main = "worker_processes 1;"}};
  const auto stalls_alone = [&](const std::string& target) {
    HttpClient waiting = gateway.connect();
    waiting.start({"GET", target});
    EXPECT_THAT(gateway.statuses("/hello", 20), Each(200));
    EXPECT_FALSE(waiting.readable());
    return waiting.read_response();
  };
  ASSERT_EQ(gateway.get("/one").status, 200);
  EXPECT_TRUE(is_error(stalls_alone("/sleep?s=60"), 504));
  ASSERT_EQ(gateway.get("/one").status, 200);
  database.process().freeze();
  EXPECT_TRUE(is_error(stalls_alone("/one"), 504));
  EXPECT_THAT(stalls_alone("/one").status, AnyOf(503, 504)) << "while connecting";
  database.process().thaw();
  EXPECT_TRUE(eventually([&] { return gateway.get("/one").status == 200; }));
}

TEST(Mysql, TlsIsVerified) {
  Authority authority, stranger;
  const Certificate own = authority.issue("db", "IP:127.0.0.1");
  const Database database{{"--ssl-cert=" + own.file, "--ssl-key=" + own.key}};
  const auto trusting = [&](const Authority& trusted, const std::string& name) {
    return database.block("timeout 10s; tls on; tls_trusted_certificate " + trusted.file() + ";", name);
  };
  const Gateway gateway{trusting(authority, "good") + trusting(stranger, "bad"), R"(
      location /good { mysql_query good "SHOW SESSION STATUS LIKE 'Ssl_version'" single; }
      location /bad  { mysql_query bad "SELECT 1"; })"};
  EXPECT_THAT(gateway.get("/good").json("/data/Value"), StartsWith("TLS"));
  EXPECT_TRUE(is_error(gateway.get("/bad"), 503));
}

TEST(Mysql, MistakesShowAtLoad) {
  const std::string block = "mysql db { server 127.0.0.1:1; user app; }";
  const Gateway gateway{block, "location / { respond 200; }"};
  for (const auto& [query, named] : Headers{{R"(db "SELECT * FROM t WHERE id = $1" $1)", "after the SQL"},
                                            {R"(db "SELECT ?, '?'")", R"(1 "?")"},
                                            {R"(dv "SELECT 1")", R"("db")"}}) {
    gateway.write_config(one_server(block, "location ~ (.*) { mysql_query " + query + "; }"));
    EXPECT_THAT(gateway.control({"-t"}).err, HasSubstr(named));
  }
}

TEST(Mysql, NoWriteJoinsATransactionThatWasLeftOpen) {
  const Database database;
  database.execute(
      "CREATE TABLE rows_kept (n INT);\nDELIMITER //\n"
      "CREATE PROCEDURE fails() BEGIN START TRANSACTION; SIGNAL SQLSTATE '45000'; COMMIT; END//"
      "CREATE PROCEDURE forgets() BEGIN START TRANSACTION; INSERT INTO rows_kept VALUES (0); END//");
  const Gateway gateway{database.block("timeout 10s; connections 1;"),
                        R"sql(
      location /fails   { mysql_query db "CALL fails()"; }
      location /forgets { mysql_query db "CALL forgets()"; }
      location /add     { mysql_query db "INSERT INTO rows_kept VALUES (1)"; })sql",
                        {.main = "worker_processes 1;"}};
  for (const char* target : {"/fails", "/forgets"}) {
    EXPECT_TRUE(is_error(gateway.post(target, ""), 502));
    EXPECT_EQ(gateway.post("/add", "").status, 200);
  }
  EXPECT_EQ(database.execute("SELECT n FROM rows_kept"), "1\n1\n");
}

}  // namespace
}  // namespace sluice::test
