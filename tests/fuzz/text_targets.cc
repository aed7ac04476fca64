// The readers of configs, templates, tokenizers and other text.

#include "lib/config/documents.h"
#include "lib/config/job_maker.h"
#include "lib/config/launch_line.h"
#include "lib/config/run_jobs.h"
#include "lib/estimate/estimator.h"
#include "lib/eval/examples.h"
#include "lib/eval/harness/dataset_files.h"
#include "lib/eval/harness/harness_task.h"
#include "lib/eval/server/served_predictor.h"
#include "lib/io/local_file_system.h"
#include "lib/io/store/hub_files.h"
#include "lib/io/store/object_store.h"
#include "lib/job/results.h"
#include "lib/json/gin.h"
#include "lib/json/parse.h"
#include "lib/json/write.h"
#include "lib/json/yaml.h"
#include "lib/launch/elasticdl/flags.h"
#include "lib/launch/generate.h"
#include "lib/samples/samples.h"
#include "lib/text/chat/chat_template.h"
#include "lib/trainers/dialect.h"
#include "lib/trial/slice.h"
#include "lib/trial/target.h"
#include "tests/fuzz/targets.h"
#include "tests/support/diagnostics.h"
#include "tests/support/memory_file_system.h"

namespace trainyard {
namespace {

// All that the three job commands do with a config.
bool FuzzJobs(ConfigInput input) {
  static MemoryFileSystem files;
  static Silence silence;
  static const auto estimator = Estimator::Create(files, silence, {}).value();
  static const PodspecOptions podspec;
  Warnings unused;
  bool any = false;
  const auto visit = [&](absl::StatusOr<Job>& job, Warnings& warnings) {
    if (!job.ok()) return true;
    any = true;
    ToYamlText(job->record);
    if (const absl::StatusOr<Json> source = SourceConfig(*job); source.ok())
      SourceText(*job, *source);
    if (const auto estimate = estimator->Estimate(*job); estimate.ok()) {
      AttachResult(*job, kEstimateResult, *estimate);
    }
    GenerateObjects(*job, podspec, warnings).IgnoreError();
    return true;
  };
  JobMaker::Create(files, {}, unused)->ForEachJob(std::move(input), {}, visit);
  return any;
}

bool FuzzConfig(std::string_view bytes) {
  bool any = false;
  ForEachDocument(
      std::make_unique<MemorySource>("config", std::string(bytes)),
      [&](absl::StatusOr<Document> document) {
        any |= document.ok() && FuzzJobs({std::move(document->value), "config", "", "job"});
        return true;
      });
  return any;
}

bool FuzzGin(std::string_view bytes) {
  MemoryFileSystem files = {{"base.gin", "STEPS = 3"}};
  const absl::StatusOr<Json> config = ParseGin(files, bytes, "t.gin", {});
  return config.ok() && FuzzJobs({*config, "t.gin", "t5x", "job"});
}

// A word on each line.
bool FuzzFlags(std::string_view bytes) {
  std::vector<std::string> words = {"train"};
  for (const std::string_view word : Split(Trim(bytes), '\n')) {
    words.emplace_back(word);
    if (const auto slice = Slice::Parse(word); slice.ok()) slice->ShapeIn({3, 5}).IgnoreError();
    StepSet::Parse({words.back()}).IgnoreError();
    Sweep::Parse({words.back()}).IgnoreError();
  }
  Warnings warnings;
  const absl::StatusOr<Json> flags = ParseElasticDlFlags(words, warnings);
  return flags.ok() && FuzzJobs({*flags, "flags", "elasticdl", "job"});
}

bool FuzzLaunchLine(std::string_view bytes) {
  MemoryFileSystem files = {{"a.yaml", "{model_name_or_path: gpt2, max_length: 8}"}};
  const std::vector<std::string_view> parts = Split(Trim(bytes), ' ');
  const std::vector<std::string> words(parts.begin(), parts.end());
  const absl::StatusOr<ConfigInput> input = ReadLaunchLine(files, words, "");
  return IsLaunchLine(words) && input.ok() && FuzzJobs(*input);
}

bool FuzzTask(std::string_view bytes) {
  MemoryFileSystem files = {
      {"task.yaml", std::string(bytes)},
      {"d", R"({"inputs":"a","targets":1,"c":["x","y"],"m":[{"role":"user","content":"b"}]})"
            "\n"
            R"({"inputs":"b","targets":0,"c":["y","z"],"m":[{"from":"gpt","value":"b"}]})"}};
  Warnings warnings;
  const absl::StatusOr<TaskSet> set = LoadTaskSet(files, "task.yaml", {}, warnings);
  BadRows bad_rows;
  if (!set.ok() || set->tasks.empty()) return false;
  const Task& task = set->tasks[0];
  const auto examples = ReadExamples(files, task, warnings, bad_rows);
  if (examples.ok() && task.harness) {
    for (const FilterChain& chain : task.harness->filters)
      chain.Apply({std::string(bytes.substr(0, 200))}, examples->front().row).IgnoreError();
  }
  return examples.ok();
}

bool FuzzDatasetCard(std::string_view bytes) {
  MemoryFileSystem files = {{"set/README.md", std::string(bytes)}, {"set/a/b/t.jsonl", ""}};
  return FindDatasetFiles(files, {"set"}, "test").ok();
}

bool UsesTokenizer(MemoryFileSystem& files, const std::string& path, std::string_view bytes) {
  const auto tokenizer = LoadTokenizer(files, path);
  if (!tokenizer.ok()) return false;
  std::vector<Token> ids = {-1, 1 << 30};
  (*tokenizer)->EncodeWithSpecials(" The  café isn't 你好\n<s>\xFF ﬁ 42", ids).IgnoreError();
  (*tokenizer)
      ->Encode(bytes.substr(bytes.size() - std::min<size_t>(bytes.size(), 64)), ids)
      .IgnoreError();
  (*tokenizer)->Decode(ids, Tokenizer::DecodeStyle::kEverything);
  return true;
}

bool FuzzTokenizer(std::string_view bytes) {
  MemoryFileSystem files = {{"m/file", std::string(bytes)}};
  return UsesTokenizer(files, "m/file", bytes);
}

bool FuzzWordPiece(std::string_view bytes) {
  MemoryFileSystem files = {{"m/vocab.txt", std::string(bytes)},
                            {"m/tokenizer_config.json", R"({"tokenizer_class":"BertTokenizer"})"}};
  return UsesTokenizer(files, "m", bytes);
}

// A form feed stands between the two files.
bool FuzzVocabAndMerges(std::string_view bytes) {
  const size_t cut = bytes.find('\f');
  MemoryFileSystem files = {{"m/vocab.json", std::string(bytes.substr(0, cut))},
                            {"m/merges.txt", std::string(bytes.substr(cut + 1))},
                            {"m/tokenizer_config.json", R"({"tokenizer_class":"GPT2Tokenizer"})"}};
  return UsesTokenizer(files, "m", bytes);
}

// A row, as each trainer takes it and as it is checked.
bool FuzzConversation(std::string_view bytes) {
  static MemoryFileSystem files;
  static const auto all = [] {
    files.CopyIn("testdata/tokenizers/llama3.json", "m/tokenizer.json");
    files.CopyIn("testdata/chat/plain.jinja", "m/chat_template.jinja");
    const std::shared_ptr<const Tokenizer> tokenizer = LoadTokenizer(files, "m").value();
    std::vector<std::unique_ptr<Samples>> made;
    for (const char* preparation :
         {"{}", R"({"trainer":"trl","assistant_only_loss":true})",
          R"({"trainer":"axolotl","type":"chat_template","chat_template_name":"qwen3"})",
          R"({"trainer":"llama-factory","template":"qwen3"})"}) {
      SampleRules rules = SampleRules::Of(Json::Object(
          {{"preparation", *ParseJson(preparation, "")}, {"max_sequence_length", 64}}));
      rules.finds_faults = true;
      made.push_back(Samples::Create(files, rules, tokenizer).value());
    }
    return made;
  }();
  const Json row = ParseJson(bytes, "").value_or(Json());
  bool accepted = false;
  for (const std::unique_ptr<Samples>& samples : all) {
    Batch batch;
    accepted |= samples->Add(row, true, batch).ok();
  }
  return accepted;
}

bool FuzzChatTemplate(std::string_view bytes) {
  static MemoryFileSystem files;
  if (!files.IsFolder("m")) files.CopyIn("testdata/tokenizers/llama3.json", "m/tokenizer.json");
  static const std::unique_ptr<Tokenizer> tokenizer = LoadTokenizer(files, "m").value();
  files.Put("t", bytes);
  const absl::StatusOr<ChatTemplate> chat = ChatTemplate::Load(files, *tokenizer, "t");
  const absl::StatusOr<Json> turns = ParseJson(R"({"messages":[{"role":"user","content":"é a"},
      {"role":"assistant","content":" b","tool_calls":[{"function":{"name":"f","arguments":{"x":1.5}}}]}]})",
                                               "");
  return chat.ok() && chat->Encode(*turns).ok() &&
         chat->Encode(*turns, ChatTemplate::Answers::kAsTrlMarks).ok();
}

// As an smdebug index, as its collections, and as a trainer's state.
bool FuzzRunJson(std::string_view bytes) {
  static MemoryFileSystem files;
  bool accepted = false;
  for (const char* name :
       {"index/000000000/000000000000_worker_0.json",
        "collections/000000000/worker_0_collections.json", "trainer_state.json"}) {
    const std::string folder(name, 1);
    if (folder == "i" && !files.IsFolder(folder))
      files.CopyIn("testdata/trial/events/000000000000", "i/events/000000000000");
    files.Put(Cat(folder, "/", name), bytes);
    RecordedDiagnostics diagnostics;
    const Target target = {folder};
    Sources sources(files, diagnostics, target);
    diagnostics.Report(sources.Refresh(false));
    for (const auto& source : sources.all()) diagnostics.Report(source->Summarize().status());
    accepted |= diagnostics.errors.empty();
  }
  return accepted;
}

// As a server's answer, and as the credentials file.
bool FuzzStore(std::string_view bytes) {
  const std::string url = UnescapeUrl(bytes);
  ProxyVariables{url, url, url}.For(ParseUrl(url).value_or(Url()).origin).IgnoreError();
  MemoryFileSystem local = {{"/.aws/credentials", std::string(bytes)}};
  ReadStoreSettings(
      "s3", [](const char*) { return ""; }, local)
      .IgnoreError();
  int requests = 0;
  ObjectStore store({.max_attempts = 1}, [&](const Origin&, const HttpRequest&) {
    return HttpResponse{++requests < 4 ? 200 : 400, {}, std::string(bytes)};
  });
  const bool listed = store.List("s3://b/p").ok();
  requests = 4;
  store.Stat("s3://b/p").IgnoreError();
  return listed;
}

// As a run's training_args.bin, and as its state.
bool FuzzTrainerRun(std::string_view bytes) {
  bool accepted = false;
  for (const char* name : {"run/training_args.bin", "run/trainer_state.json"}) {
    MemoryFileSystem files;
    files.CopyIn("testdata/trainer-runs/full", "run");
    files.Put(name, bytes);
    const absl::StatusOr<Json> record = JobOfRun(files, "run");
    accepted |= record.ok() && FuzzJobs({*record, "run", "job", "run"});
  }
  return accepted;
}

// As a hub's listing, and as a path on it.
bool FuzzHub(std::string_view bytes) {
  HubFiles hub({.max_attempts = 1}, [&](const Origin&, const HttpRequest& request) {
    const std::string commit = Cat(R"({"sha":")", std::string(40, '0'), "\"}");
    return HttpResponse{200, {}, request.query.empty() ? std::string(bytes) : commit};
  });
  hub.Stat(Cat("hf://", bytes.substr(0, 200))).IgnoreError();
  hub.ReadFile("hf://o/m/config.json", 1 << 20).IgnoreError();
  return hub.List("hf://o/m").ok();
}

bool FuzzDecodingRules(std::string_view bytes) {
  const auto rules = ParseDecodingRules(ParseJson(bytes, "").value_or(Json()), 64, "g");
  if (!rules.ok()) return false;
  std::vector<float> scores(64, 1);
  const std::vector<Token> tokens = {1, 2, 1};
  ApplyDecodingRules(*rules, {tokens, tokens, tokens, 4, tokens}, scores);
  return !rules->empty();
}

// As each engine's answer to every request.
bool FuzzServer(std::string_view bytes) {
  static LocalFileSystem files;
  static const auto tokenizer = LoadTokenizer(files, "testdata/tokenizers/gpt2.json").value();
  const auto answer = [&](const Origin&, const HttpRequest&) {
    return HttpResponse{200, {}, std::string(bytes)};
  };
  ServerClient client({}, "", answer, {.attempts = 1});
  bool any = client.ListModels().ok();
  const std::vector<ScoreRequest> requests = {{.texts = {{{7, 8, 9}, 2}}}};
  const std::vector<std::vector<Token>> prompts = {{7, 8, 9}};
  for (const Engine engine : {Engine::kVllm, Engine::kLlamaCpp, Engine::kLlamaCppPython}) {
    ServedPredictor predictor(client, {.id = "m", .engine = engine}, *tokenizer);
    any |= predictor.Probe().ok();
    any |= predictor.Score(requests, {}).ok();
    any |= predictor.Generate(prompts, {.max_new_tokens = 2}, {}).ok();
  }
  return any;
}

constexpr FuzzTarget kTextTargets[] = {
    {"config", FuzzConfig, "run/job.yaml"},
    {"gin", FuzzGin},
    {"flags", FuzzFlags},
    {"launch-line", FuzzLaunchLine},
    {"task", FuzzTask, "tasks/*.yaml"},
    {"dataset-card", FuzzDatasetCard},
    {"sentencepiece", FuzzTokenizer, "tokenizers/*.model"},
    {"tokenizer-json", FuzzTokenizer, "tokenizers/*.json"},
    {"wordpiece", FuzzWordPiece},
    {"vocab-and-merges", FuzzVocabAndMerges},
    {"conversation", FuzzConversation},
    {"jinja", FuzzChatTemplate, "chat/*.jinja"},
    {"run-json", FuzzRunJson, "trial/index/*/*00_worker_0.json trial/collections/*/worker_0*"},
    {"saved-records", FuzzSavedRecords},
    {"store", FuzzStore},
    {"hub", FuzzHub},
    {"server", FuzzServer},
    {"generation-config", FuzzDecodingRules},
    {"trainer-run", FuzzTrainerRun,
     "trainer-runs/full/train*_args.bin trainer-runs/full/trainer_state.json"},
};

}  // namespace

std::span<const FuzzTarget> TextFuzzTargets() { return kTextTargets; }

}  // namespace trainyard
