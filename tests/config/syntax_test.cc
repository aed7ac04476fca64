#include "lib/base/random.h"
#include "lib/base/utf8.h"
#include "lib/config/documents.h"
#include "lib/config/sweep.h"
#include "lib/json/gin.h"
#include "lib/json/gin_bindings.h"
#include "lib/json/yaml.h"
#include "lib/launch/elasticdl/flags.h"
#include "lib/trainers/frameworks/elasticdl.h"
#include "tests/support/json.h"
#include "tests/support/memory_file_system.h"

namespace trainyard {
namespace {

Json YamlOf(std::string_view text) { return Must(ParseYaml(text, "a.yaml")).at(0); }

// Each document, or the text of its error.
Json DocumentsOf(std::string text) {
  Json found = Json::List();
  ForEachDocument(std::make_unique<MemorySource>("in", std::move(text), 3),
                  [&](absl::StatusOr<Document> document) {
                    found.Push(document.ok() ? document->value : Outcome(document));
                    return true;
                  });
  return found;
}

TEST_CASE("YAML scalars, anchors and merge keys", "[yaml]") {
  CHECK(YamlOf("[on, No, ~, 010, 0x1F, 1_000, 1e-5, '1', 1:30, 2024-01-02, 09, -.5]") ==
        JsonOf(R"([true,false,null,8,31,1000,0.00001,"1","1:30","2024-01-02","09",-0.5])"));
  CHECK(YamlOf("a: &x {p: 1, q: 2}\nb: &y {q: 3, r: 4}\nc: {p: 0, <<: [*x, *y]}")["c"] ==
        JsonOf(R"({"p":0,"q":2,"r":4})"));
}

// yaml.safe_load gives text for all of these but the last, and integer keys.
TEST_CASE("a name that looks like a float stays text, and an integer key an integer", "[yaml]") {
  CHECK(YamlOf("{wandb_name: 2e-5, tags: [1e3, 1.5e3], x: 1234e56, run_name: 1.0e-3}") ==
        JsonOf(R"({"wandb_name":"2e-5","tags":["1e3","1.5e3"],"x":"1234e56","run_name":0.001})"));
  const Json memory = YamlOf("{0: a, '01': b, cpu: c}");
  CHECK(ToYamlText(memory, DigitKeys::kIntegers) == "0: a\n\"01\": b\ncpu: c\n");
  CHECK(ToYamlText(memory).starts_with("\"0\": a"));
}

TEST_CASE("bad or explosive YAML is refused with its line", "[yaml]") {
  const auto error = [](std::string_view text) { return Outcome(ParseYaml(text, "a.yaml")); };
  CHECK(error("a: 1\na: 2") == "a.yaml:2: the key \"a\" is repeated");
  CHECK(error("a: !!python/name:x.y") ==
        "a.yaml:1: the tag \"!!python/name:x.y\" is not plain data");
  CHECK(error("a:\n\tb: 1").ends_with("indent with spaces, not tabs"));
  CHECK(error("```yaml\na: 1\n```").ends_with("delete Markdown's ``` lines"));
  CHECK(error("a:\u00A01\nb: 2").ends_with("which YAML does not take for spaces"));
  CHECK(error(std::string(300, '[')).ends_with("deeper than the limit of 200"));
  std::string doubling = "a0: &a0 [1, 1]\n";
  for (int i = 1; i < 40; ++i)
    doubling += Cat("a", i, ": &a", i, " [*a", i - 1, ", *a", i - 1, "]\n");
  CHECK(absl::IsResourceExhausted(ParseYaml(doubling, "a.yaml").status()));
}

TEST_CASE("any text survives being written as YAML", "[yaml]") {
  CHECK(ToYamlText(JsonOf(R"({"on":["y",1e-5,{"a":"010","b":[]}]})")) ==
        "\"on\":\n- \"y\"\n- 1.0e-05\n- a: \"010\"\n  b: []\n");
  constexpr char32_t kAwkward[] = U"ayn0.e-:# \n\t\"'\\{[&*!|>%@`~\x7f\x85\u2028\uFEFF\U0001F600";
  Random random(2);
  for (int round = 0; round < 500; ++round) {
    std::string text;
    for (uint64_t left = random.Below(6); left > 0; --left)
      AppendUtf8(kAwkward[random.Below(std::size(kAwkward))], text);
    const Json value = Json::Object({{text, Json::List({text, Json::List({text})})}});
    REQUIRE(YamlOf(ToYamlText(value)) == value);
  }
}

TEST_CASE("every wrapping gives the same documents", "[documents]") {
  const Json both = JsonOf(R"([{"a":1},{"a":2}])");
  for (const char* text :
       {"{\"a\":1}\r\n\r\n{\"a\":2}", "{\n \"a\": 1\n}\n{\n \"a\": 2\n}\n",
        "[{\"a\":1},\n{\"a\":2}]", "a: 1\n---\na: 2\n...\n", "# note\n- a: 1\n- a: 2\n",
        "{a: 1}\n{'a': 2}\n", "W3siYSI6MX0s\neyJhIjoyfV0\n", "eyJhIjoxfQo=\neyJhIjoyfQo=\n"}) {
    INFO(text);
    CHECK(DocumentsOf(text) == both);
  }
  CHECK(DocumentsOf("gASVCgAAAAAAAAB9lIwBYZRLAXMu") == JsonOf(R"([{"a":1}])"));
  CHECK(DocumentsOf("eyJhIjoiPz8_Pn5-In0") == JsonOf(R"([{"a":"???>~~"}])"));
}

TEST_CASE("TOML gets one message that names it", "[documents]") {
  for (const char* text : {"[job]\ndump_folder = \"out\"\n\n[model]\nname = \"llama3\"\n",
                           "# torchtitan\n\n[job]  # first\r\nsteps = 3\n[a.b]\n"}) {
    const Json found = DocumentsOf(text);
    REQUIRE(found.items().size() == 1);
    CHECK(TextOr(found.items()[0]).starts_with("in: is TOML, which is not read"));
  }
  CHECK(DocumentsOf("a:\n  [b]\n") == JsonOf(R"([{"a":["b"]}])"));
}

TEST_CASE("a bad document costs only itself", "[documents]") {
  CHECK(DocumentsOf("{\"a\":[1,\n{\"a\":2}\n") ==
        JsonOf(R"(["in:1: the JSON stops before its end",{"a":2}])"));
  CHECK(DocumentsOf("oops\n{\"a\":2}\n").items().at(1) == JsonOf(R"({"a":2})"));
  CHECK(DocumentsOf("a: 1\n---\na: *x\n---\na: 3\n") ==
        JsonOf(R"([{"a":1},"in:3: the alias *x has no finished anchor before it",{"a":3}])"));
}

TEST_CASE("gin: includes, aliases, scopes, and macros that are resolved last", "[gin]") {
  MemoryFileSystem files = {{"lib/base.gin",
                             "from t5x import utils as u\nN = %gin.REQUIRED\nu.Data:\n  size = %N  "
                             "# late\n\n  f = @s/u.make()\n"},
                            {"run.gin", "include 'base.gin'\ntrain/Data.size = [\n 1,\n]\n"}};
  GinFlags flags = {{"run.gin"}, {"none,lib"}};
  CHECK(Outcome(ResolveGinMacros(Must(ReadGin(files, flags)))) ==
        "N is required; give it as --gin.N=VALUE");
  flags.bindings = {"N=5"};
  const Json config = Must(ReadGin(files, flags));
  CHECK(Must(ResolveGinMacros(config))["bindings"] == JsonOf(R"j([
      {"target":"t5x.utils.Data","parameters":{"size":5,"f":{"@":"s/t5x.utils.make()"}}},
      {"target":"train/Data","parameters":{"size":[1]}}])j"));
  CHECK(Must(ParseGin(files, ToGinText(config), "back.gin", {})) == config);
}

TEST_CASE("gin's faults name their place", "[gin]") {
  MemoryFileSystem files = {{"loop.gin", "include 'loop.gin'"}, {"plain.gin", "A = 1"}};
  CHECK(Outcome(ParseGin(files, "A = 1\nB = out\n", "a.gin", {})) ==
        "a.gin:2: expected a value (text needs quotes), found \"out\"");
  CHECK(Outcome(ReadGin(files, {{"loop.gin"}})) == "loop.gin:1: \"loop.gin\" includes itself");
  CHECK(absl::IsResourceExhausted(
      ReadGin(files, {std::vector<std::string>(257, "plain.gin")}).status()));
  CHECK(absl::IsResourceExhausted(
      ResolveGinMacros(Must(ParseGin(files, "A = [%A, %A]", "a.gin", {}))).status()));
}

TEST_CASE("ElasticDL's strings", "[elasticdl]") {
  CHECK(Must(ParseElasticDlEnvs("A=1,2, B=-Dx=y,T=YWJj==,")) ==
        JsonOf(R"({"A":"1,2","B":"-Dx=y","T":"YWJj=="})"));
  CHECK(Must(ParseElasticDlEnvs("my.key=a=b,x-y=2")) == JsonOf(R"({"my.key":"a=b","x-y":"2"})"));
  CHECK(Outcome(ParseElasticDlEnvs("A")) == "expected NAME=VALUE, found \"A\"");
  CHECK(Must(ParseElasticDlResources(" disk = 1Gi,gpu=2")) ==
        JsonOf(R"({"ephemeral-storage":"1Gi","nvidia.com/gpu":"2"})"));
  CHECK(Outcome(ParseElasticDlResources("gpu=1,nvidia.com/gpu=2")) ==
        "\"nvidia.com/gpu\" is given twice");
  CHECK(Outcome(ParseElasticDlVolumes("claim_name=a,mount_path=/a;mount_path=/b")) ==
        "\"mount_path=/b\" has neither claim_name nor host_path");
}

TEST_CASE("a sweep's members have distinct, readable suffixes", "[sweep]") {
  const Sweep sweep = Must(Sweep::Parse({"lr=1e-5,0.1", R"(m=["a","b"],["c"])"}));
  REQUIRE(sweep.size() == 4);
  CHECK(sweep.Suffix(0) == "-1e-5-a-b");
  CHECK(sweep.Suffix(3) == "-0p1-c");
  CHECK(Must(Sweep::Parse({"path=Qwen/Qwen3-0.6B,Qwen/Qwen3-8B", "gpu=RTX-4090,L4", "n=-1,2"}))
            .Suffix(0) == "-qwen3-0p6b-rtx-4090-m1");
  CHECK(Must(Sweep::Parse({"path=a/train.csv,b/train.csv"})).Suffix(1) == "-b-train-csv");
  CHECK(Must(Sweep::Parse({"path=https://me:hunter2@a,b"})).Suffix(0) == "-v1");
  const Sweep alike = Must(Sweep::Parse({"x=a,a-b", "y=b-c,c"}));
  CHECK(alike.Suffix(0) != alike.Suffix(3));
  CHECK(sweep.Changes(2).at(1).text == R"(["a","b"])");
  CHECK(Outcome(Sweep::Parse({"a=1,1"})) == "a: a value is empty or repeated");
}

}  // namespace
}  // namespace trainyard
