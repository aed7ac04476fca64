#include <algorithm>

#include "cmd/gen-podspec/verbs.h"
#include "lib/cli/run_command.h"
#include "lib/io/store/all_files.h"
#include "lib/launch/kubernetes/targets.h"

namespace trainyard {
namespace {

Command DescribeGenPodspec(GenPodspecOptions& options) {
  PodspecOptions& podspec = options.podspec;
  Command command = {
      .name = "gen-podspec",
      .summary = "turn jobs into Kubernetes objects, Slurm scripts or shell scripts",
      .operands = "[FILE...] | VERB ELASTICDL_FLAG...",
      .verbs = {{"train", "ElasticDL's command line; VERB --flags lists its flags"},
                {"evaluate", "the same"},
                {"predict", "the same"},
                {"dockerfile", "print the recipe of an ElasticDL job's image"},
                {"clean", "print the commands that would remove such images"}},
      .examples = {"estimate job.yaml | gen-podspec | kubectl apply -f -",
                   "gen-podspec axolotl.yml --defaults cluster.yaml --target pytorchjob",
                   "estimate job.yaml | gen-podspec --target slurm | sbatch",
                   "gen-podspec job.yaml --eval-shards 8 --eval-image example/trainyard:1"},
      .formats = {"json", "yaml"}};
  std::vector<std::string> targets;
  for (const LaunchTarget& target : TrainingTargets()) targets.emplace_back(target.name);
  targets.insert(targets.end(), {"elasticdl", "slurm", "shell"});
  // clang-format off
  command.options = {
      {"target", "NAME", "what is to run it (default job)", &options.target, 0, {},
       targets},
      {"patch", "FILE", "change any field of the pod, or of an object", &options.patch_files},
      {"force", "", "emit a job even if its estimate does not fit", &options.force},
      {"deadline", "", "stop the job when it is well past its estimated time", &podspec.deadline},
      {"deadline-seconds", "N", "stop it after this long", &podspec.deadline_seconds, 0, {}, {},
       1, 1e9},
      {"gpu-file", "FILE", "add GPUs, as for estimate", &options.gpu_files},
      {"eval-shards", "N", "run eval-ckpt in N pods, or an array of N", &podspec.eval_shards, 0, {},
       {}, 1, 10000},
      {"eval-image", "IMAGE", "its image (default: cluster.image)", &podspec.eval_image},
      {"role", "NAME", "which of ElasticDL's objects", &podspec.role, 0, {},
       {"master", "worker", "ps", "tensorboard", "service", "rbac"}},
      {"master-addr", "HOST:PORT", "where ElasticDL's other pods find the master",
       &podspec.master_address},
      {"flags", "", "list ElasticDL's flags for the verb", &options.list_flags, 0,
       {"train", "evaluate", "predict", "dockerfile", "clean"}}};
  // clang-format on
  AddJobOptions(command, options.jobs);
  return command;
}

// After one of ElasticDL's verbs, takes out every word that is not an option of ours. Its --output
// is its own, so ours is only -o there.
std::vector<std::string> TakeElasticDlWords(const Command& command, std::vector<char*>& words) {
  if (words.size() < 2 ||
      std::ranges::count(command.verbs, std::string_view(words[1]), &Verb::name) == 0)
    return {};
  std::vector<std::string> theirs = {words[1]};
  std::vector<char*> ours = {words[0], words[1]};
  for (size_t i = 2; i < words.size(); ++i) {
    const std::string_view word = words[i];
    const std::string name = ReplaceAll(word.substr(0, word.find('=')), "_", "-");
    const auto option = std::ranges::find_if(
        command.options, [&](const Option& known) { return name == "--" + known.name; });
    const bool common_flag =
        name == "--json" || name == "--help" || name == "-h" || name == "--version";
    const bool takes_value = option != command.options.end()
                                 ? !option->value_name.empty()
                                 : name == "--format" || name == "--threads" || name == "-o";
    if (option == command.options.end() && !common_flag && !takes_value) {
      theirs.emplace_back(word);
      continue;
    }
    ours.push_back(words[i]);
    if (takes_value && name.size() == word.size() && i + 1 < words.size())
      ours.push_back(words[++i]);
  }
  words = std::move(ours);
  return theirs;
}

}  // namespace
}  // namespace trainyard

int main(int argc, char** argv) {
  using namespace trainyard;
  GenPodspecOptions options;
  const Command command = DescribeGenPodspec(options);
  std::vector<char*> words(argv, argv + argc);
  options.jobs.elasticdl = TakeElasticDlWords(command, words);
  AllFiles files(AllFiles::Reach::kHub);
  return RunCommand(command, LaunchViews(), static_cast<int>(words.size()), words.data(), files,
                    [&](Context& context) { return RunGenPodspec(context, options); });
}
