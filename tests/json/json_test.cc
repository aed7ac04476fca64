#include "tests/support/json.h"

#include <bit>
#include <cmath>

#include "lib/base/random.h"
#include "lib/json/field_reader.h"
#include "lib/json/json_lines.h"

namespace trainyard {

TEST_CASE("values pass through with their order and every digit", "[json]") {
  const std::string text =
      R"({"z":9007199254740993,"a":[1.0,0.1,-0.0,1e-05,null,true],"big":123456789012345678901234,)"
      R"("s":"é\n\"\u0001","e":{}})";
  CHECK(ToJsonText(JsonOf(text)) == text);
}

TEST_CASE("any finite double survives writing and reading", "[json]") {
  Random random(1);
  for (int i = 0; i < 5000; ++i) {
    const auto value = std::bit_cast<double>(random.Next());
    if (std::isfinite(value)) REQUIRE(JsonOf(ToJsonText(value)).as_double() == value);
  }
}

TEST_CASE("Python's bare NaN is read, and written as a string", "[json]") {
  CHECK(ToJsonText(JsonOf("[NaN, Infinity, -Infinity]")) == R"(["NaN","Infinity","-Infinity"])");
}

TEST_CASE("bytes that are not UTF-8 never reach the output", "[json]") {
  CHECK(ToJsonText("a\xFFz") == "\"a\uFFFDz\"");
}

TEST_CASE("the last of a repeated key wins, in small and large objects", "[json]") {
  CHECK(ToJsonText(JsonOf(R"({"a":1,"b":2,"a":3,"c":4})")) == R"({"a":3,"b":2,"c":4})");
  std::string text = "{";
  for (int i = 0; i < 100; ++i) text += Cat("\"k", i % 40, "\":", i, i < 99 ? "," : "}");
  CHECK(JsonOf(text).members().size() == 40);
  CHECK(JsonOf(text)["k5"] == 85);
}

TEST_CASE("a fault is told with its line", "[json]") {
  CHECK(Outcome(ParseJson("{\n\"a\": 1\n\"b\": 2}", "f")) ==
        "f:3: expected a comma or }, found \"\"b\": 2}\"");
  CHECK(Outcome(ParseJson("{\"model\": ", "f", 7)) == "f:7: the JSON stops before its end");
  CHECK(Outcome(ParseJson("[\"caf\xE9\"]", "f")) ==
        "f:1: the text is not UTF-8; save the file as UTF-8");
  CHECK(Outcome(ParseJson(std::string(100000, '['), "f")) ==
        "f:1: lists and objects nest deeper than the limit of 200");
  CHECK_FALSE(ParseJson(std::string("{}\0x", 4), "f").ok());
}

TEST_CASE("too many values are refused, and commas in a text are none", "[json]") {
  std::string zeros(2 * kMaxJsonValues, ',');
  for (size_t i = 0; i < zeros.size(); i += 2) zeros[i] = '0';
  CHECK(Outcome(ParseJson("[\n" + zeros + "0]", "f")) ==
        "f:2: one JSON value holds over 8,000,000 others; for a table, use JSON lines");
  CHECK(JsonOf(R"(["\")" + zeros + "\"]").items().size() == 1);
}

TEST_CASE("the hash ignores order and spelling, and nothing else", "[json]") {
  const uint64_t hash = HashJson(JsonOf(R"({"a":1,"b":{"c":1e-5,"d":[1,2]}})"));
  CHECK(HashJson(JsonOf(R"({"b":{"d":[1.0,2],"c":0.00001},"a":1})")) == hash);
  CHECK(HashJson(JsonOf(R"({"a":1,"b":{"c":1e-5,"d":[2,1]}})")) != hash);
}

TEST_CASE("a bad JSON line costs only itself", "[json]") {
  MemorySource source("f", "1\n\n{\n2");
  LineReader lines(source);
  CHECK(*Must(NextJsonLine(lines)) == 1);
  CHECK(Outcome(NextJsonLine(lines)) == "f:3: the JSON stops before its end");
  CHECK(Must(NextJsonLine(lines))->line() == 4);
  CHECK(!Must(NextJsonLine(lines)).has_value());
}

TEST_CASE("a field reader keeps the first fault", "[json]") {
  const Json config = JsonOf("{\"layers\": 2.0, \"eos\": 1,\n\"heads\": \"8\", \"width\": 0}");
  FieldReader fields(config, "config.json");
  CHECK(fields.Int("layers") == 2);
  CHECK(fields.Ints("eos") == std::vector<int64_t>{1});
  CHECK(!fields.Text("absent"));
  CHECK(fields.status().ok());
  CHECK(!fields.Int("heads"));
  CHECK(!fields.Int("width", 1));
  CHECK(Outcome(fields.status()) == "config.json:2: heads: expected a whole number, found \"8\"");
}

}  // namespace trainyard
