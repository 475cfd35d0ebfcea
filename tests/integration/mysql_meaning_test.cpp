// MySQL gets, and gives, what was meant.
#include "support/database.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

TEST(MysqlMeaning, ASafeMethodCannotWrite) {
  const Database database;
  database.execute(
      "CREATE SEQUENCE s NOCACHE; CREATE TABLE t (name TEXT); INSERT INTO t VALUES ('ann');"
      "CREATE PROCEDURE wipe() DELETE FROM t; CREATE PROCEDURE look() SELECT name FROM t");
  const Gateway gateway{database.block("timeout 10s; connections 1;"), R"conf(
      location /set  { mysql_query db "/* a note */ UPDATE t SET name = ?" $arg_name; }
      location /any  { mysql_query db "UPDATE t SET name = ?" $arg_name any_method; }
      location /bump { mysql_query db "SELECT NEXTVAL(s)"; }
      location /wipe { mysql_query db "CALL wipe()"; }
      location /look { mysql_query db "CALL look()" single; })conf"};
  for (const char* method : {"GET", "OPTIONS"}) {
    for (const char* path : {"/set", "/wipe", "/bump"})
      EXPECT_TRUE(is_error(gateway.request({method, path}), 405)) << method << path;
  }
  EXPECT_EQ(gateway.get("/look").json("/data/name"), "ann");
  EXPECT_EQ(gateway.get("/any?name=Zo%c3%ab+Lee").status, 200);
  EXPECT_EQ(gateway.get("/look").json("/data/name"), "Zoë Lee");
  EXPECT_EQ(gateway.post("/wipe", "").status, 200);
  EXPECT_EQ(database.execute("SELECT COUNT(*) FROM t"), "0\n");
}

TEST(MysqlMeaning, JsonArrivesAsItWasMeantOrNotAtAll) {
  const Database database;
  database.execute("CREATE TABLE t (name TEXT, active BOOL); INSERT INTO t VALUES ('ann', 1), ('bob', 0)");
  const Gateway gateway{database.block(), R"conf(
      location /set   { mysql_query db "UPDATE t SET name = ? WHERE active" $json_name; }
      location /copy  { set $name $json_name; mysql_query db "UPDATE t SET name = ?" $name; }
      location /where { mysql_query db "SELECT name FROM t WHERE active = ?" $json_active single; }
      location /named { mysql_query db "SELECT name FROM t WHERE name = ?" $json_name single; })conf"};
  for (const char* body : {R"({"name":)", "", "[1]", "name=x"})
    EXPECT_TRUE(is_error(gateway.post("/set", body), 400)) << body;
  EXPECT_TRUE(is_error(gateway.post("/copy", R"({"name":)"), 400));
  EXPECT_EQ(gateway.post("/where", R"({"active":true})").json("/data/name"), "ann");
  EXPECT_EQ(gateway.post("/where", R"({"active":false})").json("/data/name"), "bob");
  EXPECT_EQ(gateway.post("/named", R"({"name":false})").status, 404);
  gateway.post("/set", R"({"name": {"a": [1.50, "x", null, {}], "b": true}, "other": 1})");
  EXPECT_EQ(database.execute("SELECT name FROM t WHERE active"), R"({"a":[1.50,"x",null,{}],"b":true})"
                                                                 "\n");
}

TEST(MysqlMeaning, NamesFollowAChangeToTheTable) {
  const Database database;
  database.execute("CREATE TABLE t (a CHAR(1), b CHAR(1)); INSERT INTO t VALUES ('a', 'b')");
  const Gateway gateway{database.block("timeout 10s; connections 1;"),
                        R"(location / { mysql_query db "SELECT * FROM t" single; })"};
  EXPECT_THAT(gateway.get("/").body, HasSubstr(R"({"a":"a","b":"b"})"));
  database.execute("ALTER TABLE t MODIFY b CHAR(1) FIRST");
  EXPECT_THAT(gateway.get("/").body, HasSubstr(R"({"b":"b","a":"a"})"));
  database.execute("ALTER TABLE t ADD c INT DEFAULT 3");
  EXPECT_THAT(gateway.get("/").body, HasSubstr(R"({"b":"b","a":"a","c":3})"));
}

TEST(MysqlMeaning, BitsAreTheSameNumberInAnyExpression) {
  const Database database;
  database.execute(
      "CREATE TABLE t (b BIT(8)); INSERT INTO t VALUES (5), (53); CREATE VIEW v AS SELECT COALESCE(b) AS b FROM t");
  const std::vector<std::string> queries{"SELECT b FROM t",
                                         "SELECT COALESCE(b) AS b FROM t",
                                         "SELECT IF(1, b, b) AS b FROM t ORDER BY 1",
                                         "SELECT MAX(b) AS b FROM t GROUP BY t.b",
                                         "SELECT b FROM t UNION SELECT b FROM t",
                                         "SELECT b FROM v",
                                         "SELECT (SELECT u.b FROM t AS u WHERE u.b = t.b) AS b FROM t",
                                         "SELECT DISTINCT IFNULL(b, b) AS b FROM t",
                                         "SELECT b FROM (SELECT COALESCE(b) AS b FROM t) AS d",
                                         "SELECT b FROM (SELECT COALESCE(b) AS b FROM t LIMIT 9) AS d"};
  std::string routes;
  for (std::size_t i = 0; i < queries.size(); ++i)
    routes += fmt::format(R"(location = /{} {{ mysql_query db "{}"; }})", i, queries[i]);
  const Gateway gateway{database.block(), routes};
  for (std::size_t i = 0; i < queries.size(); ++i) {
    EXPECT_THAT(gateway.get(fmt::format("/{}", i)).body, HasSubstr(R"([{"b":5},{"b":53}])")) << queries[i];
  }
}

}  // namespace
}  // namespace sluice::test
