#include "lib/eval/ledger/t5x_files.h"
#include "tests/support/json.h"
#include "tests/support/memory_file_system.h"

namespace trainyard {

TEST_CASE("a version 1 result opens, and a later version is refused", "[ledger]") {
  MemoryFileSystem files = {
      {"out/ledger/results/t/000000005_17_00000000000000ab.jsonl",
       R"({"version":1,"checkpoint":"run/checkpoint-5","summary":{"examples":1,"metrics":{"em":50.0}}})"
       "\n"
       R"({"index":0,"input":"q"})"
       "\n"},
      {"out/ledger/results/t/000000006_18_00000000000000ac.jsonl", R"({"version":3})"}};
  Ledger ledger(files, "out");
  Must(ledger.Refresh("t"));
  const std::vector<LedgerEntry> entries = Curve{.task = "t", .is_plain = true}.Points(ledger);
  REQUIRE(entries.size() == 2);
  const StoredResult stored = Must(ledger.Read(entries[0], true));
  CHECK((entries[0].key == "00000000000000ab" && stored.checkpoint == "run/checkpoint-5"));
  CHECK(
      (stored.result.summary["metrics"]["em"] == 50 && stored.result.examples[0]["input"] == "q"));
  CHECK(Outcome(ledger.Read(entries[1], false))
            .ends_with("is of version 3, from a later release; upgrade"));
}

TEST_CASE("T5X's results join ours, one line a step, the newest winning", "[ledger]") {
  MemoryFileSystem files = {
      {"out/eval.t.ckpt", "my run/checkpoint_20\nmy run/checkpoint_100"},
      {"out/inference_eval/t-metrics.jsonl",
       "{\"step\": 100, \"em\": 1}\n{\"step\": 20, \"em\": NaN}\n{\"step\": 100, \"em\": 2}\n"}};
  Ledger ledger(files, "out");
  const TaskNames names = {"t", {"t"}};
  const Curve curve = {.task = "t", .id = "a-b", .folder = "out", .is_plain = true};
  for (const int em : {3, 4}) {
    Must(ImportT5xResults(ledger, names));
    const LedgerEntry added =
        Must(ledger.Add({"t", 30, 0, Cat("key", em), curve.id},
                        {"my run/checkpoint_30", {JsonOf(Cat(R"({"metrics":{"em":)", em, "}}"))}}));
    Must(PublishResult(ledger, curve, added));
    Must(PublishCurves(ledger, names, {&curve, 1}));
  }
  CHECK(Must(files.ReadFile("out/inference_eval/t-metrics.jsonl", 999)) ==
        "{\"step\":20,\"em\":\"NaN\"}\n{\"step\":30,\"em\":4}\n{\"step\":100,\"em\":2}\n");
  CHECK(Must(files.ReadFile("out/eval.t.ckpt", 999)) ==
        "my run/checkpoint_20\nmy run/checkpoint_30\nmy run/checkpoint_100");
  CHECK(ledger.Entries("t").size() == 4);
}

}  // namespace trainyard
