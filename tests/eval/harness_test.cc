#include "lib/eval/harness/dataset_files.h"
#include "lib/eval/harness/group_means.h"
#include "lib/eval/harness/harness_task.h"
#include "lib/eval/harness/prompts.h"
#include "lib/eval/harness/shots.h"
#include "lib/eval/metrics/chrf.h"
#include "lib/eval/metrics/ter.h"
#include "lib/formats/table/record_source.h"
#include "lib/io/local_file_system.h"
#include "tests/support/json.h"
#include "tests/support/memory_file_system.h"

namespace trainyard {
namespace {

// What scripts/fixtures/harness_fixture.py recorded.
std::vector<Json> HarnessCases(std::string_view kind) {
  LocalFileSystem files;
  const auto source = Must(OpenRecords(files, "testdata/harness.jsonl"));
  std::vector<Json> cases;
  while (std::optional<Json> known = Must(source->Next())) {
    if ((*known)["kind"] == kind) cases.push_back(*std::move(known));
  }
  REQUIRE(!cases.empty());
  return cases;
}

constexpr const char* kSumsTask = R"(
task: sums
tag: [easy]
dataset_path: json
dataset_kwargs: {data_files: {test: test.jsonl, dev: dev.jsonl}}
test_split: test
fewshot_split: dev
fewshot_config: {sampler: first_n}
output_type: multiple_choice
doc_to_text: "{{q}} is"
doc_to_choice: "{{[a, b]}}"
doc_to_target: right
)";

struct HarnessFolder {
  absl::StatusOr<TaskSet> Load(const std::string& reference) {
    return LoadTaskSet(files, reference, options, warnings);
  }

  // Of the task above with more keys.
  absl::StatusOr<std::vector<Example>> Examples(const std::string& more) {
    files.Put("t/more.yaml", "include: sums.yaml\n" + more);
    ASSIGN_OR_RETURN(const TaskSet set, Load("t/more.yaml"));
    return ReadExamples(files, set.tasks[0], warnings, bad_rows);
  }

  MemoryFileSystem files = {{"t/sums.yaml", kSumsTask},
                            {"t/test.jsonl", R"({"q":"1+1","a":"2","b":"it's 3","right":0})"},
                            {"t/dev.jsonl", R"({"q":"2+2","a":"5","b":"4","right":1})"}};
  TaskOptions options = {.search_path = {"t"}};
  Warnings warnings;
  BadRows bad_rows;
};

}  // namespace

TEST_CASE("worked examples are drawn as the harness draws them", "[harness]") {
  for (const Json& known : HarnessCases("shots")) {
    CAPTURE(known);
    const Json::Array& pool = known["pool"].items();
    ShotSampler sampler(pool, known["sampler"] == "first_n", known["seed"].as_int());
    for (size_t i = 0; i < known["own"].items().size(); ++i) {
      const Json &own = known["own"].items()[i], &wanted = known["drawn"].items()[i];
      Json drawn;
      for (const size_t at :
           Must(sampler.Draw(wanted.items().size(), own.is_null() ? nullptr : &own)))
        drawn.Push(pool[at]);
      CHECK(drawn == wanted);
    }
  }
}

TEST_CASE("filters and exact_match give what the harness's give", "[harness]") {
  for (Json known : HarnessCases("filters")) {
    CAPTURE(known);
    known.Set("name", "f");
    std::vector<std::string> outputs;
    for (const Json& output : known["outputs"].items()) outputs.push_back(output.as_string());
    CHECK(Must(Must(FilterChain::Parse(known)).Apply(outputs, known["row"])) == known["answer"]);
  }
  for (const Json& known : HarnessCases("matches")) {
    CAPTURE(known);
    const Ignored ignored = Must(Ignored::Parse(known["options"], false));
    const auto left = [&](const char* key) { return Must(ignored.Apply(TextOr(known[key]))); };
    CHECK(Json(left("said") == left("wanted")) == known["same"]);
  }
}

TEST_CASE("templates render as under the harness's settings", "[harness]") {
  for (const Json& known : HarnessCases("jinja")) {
    CAPTURE(known);
    const auto text =
        Must(JinjaTemplate::Parse(TextOr(known["template"]), "t", JinjaStyle::kHarness))
            .Render(known["row"]);
    CHECK((text.ok() ? Json(text->text) : Json()) == known["text"]);
  }
}

TEST_CASE("chrF and TER equal sacrebleu's", "[harness]") {
  for (const Json& known : HarnessCases("distances")) {
    CAPTURE(known);
    const std::string said = known["said"].as_string(), wanted[] = {known["wanted"].as_string()};
    CHECK(ChrfOfCounts(ChrfCounts(said, wanted, 0)) == Approx(known["chrf"].as_double()));
    CHECK(ChrfOfCounts(ChrfCounts(said, wanted, 2)) == Approx(known["chrf++"].as_double()));
    CHECK(TerOfCounts(TerCounts(said, wanted)) == Approx(known["ter"].as_double()));
  }
}

TEST_CASE("a prompt is the description, the worked examples and the question", "[harness]") {
  HarnessFolder folder;
  const Example example = Must(folder.Examples("num_fewshot: 1\ndescription: \"Add.\\n\""))[0];
  CHECK(example.input == "Add.\n2+2 is 4\n\n1+1 is");
  CHECK(example.choices == std::vector<std::string>{"2", "it's 3"});
  CHECK((example.label == 0 && example.gap == " "));

  const Example varied = Must(folder.Examples("doc_to_text: right\ndoc_to_target: q"))[0];
  CHECK((varied.choice_inputs[1].text == "it's 3" && varied.ending == "1+1"));

  folder.options.overrides = Json::Object({{"chat", true}, {"num_fewshot", 1}});
  CHECK(Must(folder.Examples("gen_prefix: So"))[0].turns == JsonOf(R"([
      {"role":"user","content":"2+2 is"}, {"role":"assistant","content":"So 4"},
      {"role":"user","content":"1+1 is"}, {"role":"assistant","content":"So"}])"));
}

TEST_CASE("what needs Python is refused by name, unless it is never used", "[harness]") {
  HarnessFolder folder;
  const auto fault = [&](const std::string& more) { return Outcome(folder.Examples(more)); };
  CHECK(fault("process_docs: !function utils.tidy") ==
        "t/more.yaml: process_docs: needs Python (!function utils.tidy)");
  CHECK(fault("metric_list: [{metric: f1, aggregation: !function u.f1}]") ==
        "t/more.yaml: metric_list: needs Python (!function u.f1); choose others with --metrics");
  CHECK(folder.Examples("fewshot_config: {doc_to_text: !function u.f}").ok());
  CHECK(fault("fewshot_config: {doc_to_text: !function u.f}\nnum_fewshot: 1") ==
        "t/more.yaml: fewshot_config: doc_to_text: needs Python (!function u.f)");
  CHECK(fault("num_fewshots: 1").ends_with("did you mean \"num_fewshot\"?"));
  CHECK(fault("num_fewshot: 2") == "t/more.yaml: num_fewshot: is 2, and there are 1 to draw");
  CHECK(fault("doc_to_text: '{{question}}'") ==
        "t/more.yaml: t/test.jsonl:1: row 1: doc_to_text:1:3: \"question\" is undefined");
  CHECK(fault("include: more.yaml").ends_with("does one include itself?"));
}

TEST_CASE("a target that is no choice counts as wrong, with a warning", "[harness]") {
  HarnessFolder folder;
  folder.files.Put("t/test.jsonl", R"({"q":"","a":"x","b":"y","right":1.0}
{"q":"","a":"x","b":"y","right":2})");
  const std::vector<Example> examples = Must(folder.Examples(""));
  CHECK((examples[0].label == 1 && examples[1].label == -1));
  CHECK(folder.warnings == Warnings{"sums: 1 of 2 targets are none of the choices and count as "
                                    "wrong, first \"2.0\" at t/test.jsonl:2"});
  CHECK(Outcome(folder.Examples("doc_to_target: -1")) ==
        "t/more.yaml: no target is one of its choices; the first is \"-1\" at t/test.jsonl:1");
  CHECK(Outcome(folder.Examples("doc_to_target: 2\nmetric_list: [{metric: brier_score}]"))
            .ends_with("the target 2 is none of the choices"));
}

TEST_CASE("a group has the means of its tasks, or none if one is refused", "[harness]") {
  HarnessFolder folder;
  folder.files.Put("t/deep/two.yaml", Cat(kSumsTask, "task: two"));
  folder.files.Put("t/all.yaml", R"(
group: both
task: [easy]
num_fewshot: 1
aggregate_metric_list: [{metric: acc}, {metric: acc_norm, weight_by_size: false}])");
  const TaskSet set = Must(folder.Load("both"));
  REQUIRE(set.tasks.size() == 2);
  CHECK(set.tasks[1].harness->shots == 1);

  const auto result = [](int examples, double value, double error) {
    const auto both = [](double x) {
      return Json::Object({{"accuracy", x}, {"accuracy_norm", x}});
    };
    return Result{Json::Object(
        {{"examples", examples}, {"metrics", both(value)}, {"standard_errors", both(error)}})};
  };
  GroupMeans means;
  CHECK(means.Add(set.groups, {.checkpoint = "a", .task = "sums"}, result(2, 50, 3)).empty());
  CHECK(means.Add(set.groups, {.checkpoint = "b", .task = "two"}, result(8, 0, 4)).empty());
  const auto done = means.Add(set.groups, {.checkpoint = "a", .task = "two"}, result(8, 100, 4));
  REQUIRE(done.size() == 1);
  const Json& summary = done[0].second.summary;
  CHECK(summary["metrics"] == JsonOf(R"({"accuracy":90,"accuracy_norm":75})"));
  CHECK(summary["standard_errors"]["accuracy_norm"] == 2.5);
  // (1 * 2 * 9 + 7 * 8 * 16) / (10 - 2) / 10
  CHECK(summary["standard_errors"]["accuracy"].as_double() == Approx(std::sqrt(11.425)));

  folder.files.Put("t/py.yaml", "include: sums.yaml\ntask: py\nprocess_docs: !function u.f");
  const TaskSet part = Must(folder.Load("both"));
  CHECK((part.tasks.size() == 2 && part.refused.size() == 1 && part.groups.empty()));
}

TEST_CASE("a data set is found by its card, its names or the cache", "[harness]") {
  MemoryFileSystem files = {
      {"org/set/README.md",
       "---\nconfigs:\n- {config_name: 2016, data_files: [{split: dev, path: 'a/**/d*'}]}\n---\n"},
      {"org/set/a/b/d1.csv", ""},
      {"org/set/a/d0.csv", ""},
      {"bare/my_dev.csv", ""},
      {"bare/contest.csv", ""},
      {"cache/org___my_set/main/0.0.0/abc/my_set-test-00001-of-00002.arrow", ""},
      {"cache/org___my_set/main/0.0.0/abc/my_set-test-00000-of-00002.arrow", ""},
      {"cache/org___my_set/main/0.0.0/abc/my_set-test_hard.arrow", ""},
      {"hf://datasets/org/far@main/data/test-00000-of-00001.parquet", ""}};
  const auto found = [&](DatasetName name, const std::string& split) {
    name.cache_dir = "cache";
    const auto paths = FindDatasetFiles(files, name, split);
    return paths.ok() ? Join(*paths, " ") : Outcome(paths);
  };
  CHECK(found({"org/set", "2016"}, "dev") == "org/set/a/b/d1.csv org/set/a/d0.csv");
  CHECK(found({"org/set", "x"}, "dev") ==
        "org/set/README.md: has no config \"x\"; dataset_name may be 2016");
  CHECK(found({"bare"}, "validation") == "bare/my_dev.csv");
  CHECK(found({"bare"}, "test") == "bare: has the splits validation, and none named test");
  CHECK(found({"org/MySet"}, "test") ==
        "cache/org___my_set/main/0.0.0/abc/my_set-test-00000-of-00002.arrow "
        "cache/org___my_set/main/0.0.0/abc/my_set-test-00001-of-00002.arrow");
  CHECK(found({"org/far"}, "test") ==
        "the data set org/far is in no cache; pass --fetch, or name a copy with --data");
  CHECK(found({.path = "org/far", .may_fetch = true}, "test") ==
        "hf://datasets/org/far@main/data/test-00000-of-00001.parquet");
}

TEST_CASE("a column of a CSV has the type that datasets gives it", "[harness]") {
  MemoryFileSystem files = {{"d.csv", "n,gap,yes,word\n1,2,True,3\n-4,,false,x\n"}};
  BadRows bad_rows;
  const DatasetRows read = Must(ReadDataset(files, {"csv", "", "d.csv"}, "train", bad_rows));
  CHECK(PythonText(read.rows) ==
        "[{'n': 1, 'gap': 2.0, 'yes': True, 'word': '3'}, "
        "{'n': -4, 'gap': None, 'yes': False, 'word': 'x'}]");
}

}  // namespace trainyard
