#include "lib/cli/options.h"

#include "tests/support/catch.h"

namespace trainyard {
namespace {

using Words = std::vector<std::string>;

struct SampleCommand {
  absl::StatusOr<Arguments> Parse(const Words& words) { return ParseArguments(command, words); }

  int64_t epochs = 1;
  bool cold = false;
  std::string output = "unset";
  Words sets, bindings;
  Command command = {.verbs = {{"run"}, {"check"}},
                     .default_verb = "run",
                     .options = {{.name = "num-epochs", .target = &epochs, .min = 1},
                                 {.name = "cold", .target = &cold, .verbs = {"run"}},
                                 {.name = "output", .target = &output, .letter = 'o'},
                                 {.name = "set", .target = &sets},
                                 {.name = "gin.", .target = &bindings}},
                     .exec_help = "runs it"};
};

}  // namespace

TEST_CASE_METHOD(SampleCommand, "options take either spelling, among the operands", "[options]") {
  const Arguments arguments = Must(Parse({"--num_epochs=3", "a", "--set", "k=[1,2]", "-", "--cold",
                                          "--set", "--x", "-o", "f", "--gin.A_B='c'"}));
  CHECK(arguments.verb == "run");
  CHECK(arguments.operands == Words{"a", "-"});
  CHECK((epochs == 3 && cold && output == "f"));
  CHECK(sets == Words{"k=[1,2]", "--x"});
  CHECK(bindings == Words{"A_B='c'"});
}

TEST_CASE_METHOD(SampleCommand, "an empty value does not swallow the next word", "[options]") {
  CHECK(Must(Parse({"--output=", "a"})).operands == Words{"a"});
  CHECK(output.empty());
}

TEST_CASE_METHOD(SampleCommand, "a verb wins over a file, except after two dashes", "[options]") {
  CHECK(Must(Parse({"check", "run"})).verb == "check");
  CHECK(Must(Parse({"--", "check", "-x"})).operands == Words{"check", "-x"});
  CHECK(Must(Parse({"--exec", "--", "sh", "--cold"})).exec == Words{"sh", "--cold"});
}

TEST_CASE_METHOD(SampleCommand, "wrong usage is explained", "[options]") {
  CHECK(Outcome(Parse({"--num-epoch", "2"})) ==
        "unknown option --num-epoch; did you mean --num-epochs?");
  CHECK(Outcome(Parse({"-x"})) == "unknown option -x; see --help");
  CHECK(Outcome(Parse({"--num-epochs", "0"})) == "--num-epochs: 0 is below the least allowed, 1");
  CHECK(Outcome(Parse({"--num-epochs", "x"})) == "--num-epochs: \"x\" is not a whole number");
  CHECK(Outcome(Parse({"--set"})) == "--set needs a value");
  CHECK(Outcome(Parse({"check", "--cold"})) == "--cold applies only to: run");
  CHECK(Outcome(Parse({"--exec", "ls"})) == "--exec comes last, as --exec -- CMD ARG...");
}

}  // namespace trainyard
