#include "lib/config/documents.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"

#include "lib/base/numbers.h"
#include "lib/base/regex.h"
#include "lib/formats/wire/pickle.h"
#include "lib/io/line_reader.h"
#include "lib/io/text.h"
#include "lib/json/parse.h"
#include "lib/json/yaml.h"

namespace trainyard {
namespace {

using DocumentVisitor = absl::FunctionRef<bool(absl::StatusOr<Document>)>;

// Their values reach a container or a file name as typed.
constexpr std::string_view kJobTextKeys[] = {
    "cluster.env",   "cluster.command",   "cluster.node_selector", "cluster.resources",
    "cluster.image", "cluster.namespace", "cluster.queue",         "cluster.slurm",
    "output_dir",    "save_strategy",     "transformers_version"};

bool IsBase64(std::string_view text) {
  return Trim(text).size() >= 4 && std::ranges::all_of(text, [](char c) {
           return absl::ascii_isalnum(c) || absl::ascii_isspace(c) ||
                  std::string_view("+/-_=").find(c) != std::string_view::npos;
         });
}

// Either alphabet, padded or not, over any number of lines; several encodings may follow each
// other.
std::optional<std::string> DecodeBase64(std::string text) {
  std::erase_if(text, [](char c) { return absl::ascii_isspace(c); });
  std::ranges::replace(text, '-', '+');
  std::ranges::replace(text, '_', '/');
  std::string bytes, piece;
  for (const std::string_view part : Split(text, '=')) {
    if (!absl::Base64Unescape(AbslView(part), &piece)) return std::nullopt;
    bytes += piece;
  }
  return bytes;
}

// Adds the brackets that a line of JSON opens to `open`, and takes off those that it closes.
void TrackBrackets(std::string_view line, std::string& open) {
  bool in_string = false;
  for (size_t at = 0; at < line.size(); ++at) {
    const char c = line[at];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      at += c == '\\';
    } else if (c == '{' || c == '[') {
      open += c;
    } else if ((c == '}' || c == ']') && !open.empty()) {
      open.pop_back();
    }
  }
}

bool IsYamlFiller(std::string_view line) {
  return Trim(line).empty() || Trim(line).starts_with('#') || line.starts_with('%');
}

bool StartsYamlDocument(std::string_view line) {
  return line.starts_with("---") && (line.size() == 3 || absl::ascii_isspace(line[3]));
}

// "[training]", which is no JSON, and no config in YAML.
bool IsTomlHeading(std::string_view line) {
  static const Regex heading = *Regex::Compile(R"(^\[[A-Za-z_][\w.-]*\]\s*(#.*)?$)");
  return line.starts_with('[') && heading.FoundIn(line) && !ParseJson(line, "").ok();
}

void ReadWrapped(std::unique_ptr<ByteSource> source, bool may_be_base64, DocumentVisitor visit);

// Gathers lines into the text of one document at a time.
class DocumentSplitter {
 public:
  DocumentSplitter(ByteSource& source, bool may_be_base64, DocumentVisitor visit)
      : lines_(source, kMaxConfigBytes), may_be_base64_(may_be_base64), visit_(visit) {}

  void Run() {
    while (going_) {
      const absl::StatusOr<std::optional<std::string_view>> next = lines_.Next();
      if (!next.ok()) {
        going_ = visit_(next.status());
        dropping_ = !is_json_ || !text_.empty();  // A config with a line missing is another config.
        Forget();
        continue;
      }
      if (!next->has_value()) return Flush();
      std::string_view line = **next;
      if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);  // Left by joining files.
      dropping_ &= !StartsYamlDocument(line) && !line.starts_with("{\"");
      if (dropping_ || (text_.empty() && Trim(line).empty())) continue;
      if (!is_json_ && (name().ends_with(".toml") || (yaml_lines_ == 0 && IsTomlHeading(line)))) {
        visit_(UnsupportedError(name(), ": is TOML, which is not read; write its settings as a ",
                                "job record, as trainyard-job(5) shows"));
        return;
      }
      if (!is_json_) ChooseSyntax(line);
      is_json_ ? AddJsonLine(line) : AddYamlLine(line);
      if (text_.size() > kMaxConfigBytes) {
        visit_(LimitError(name(), ":", first_line_, ": the config is over the limit of ",
                          HumanBytes(kMaxConfigBytes)));
        return;
      }
    }
  }

 private:
  const std::string& name() const { return lines_.name(); }
  bool NamedJson() const { return name().ends_with(".json") || name().ends_with(".jsonl"); }

  // JSON is known by its first line, or by its second if the first is damaged.
  void ChooseSyntax(std::string_view line) {
    if (yaml_lines_ == 0 && !marked_as_yaml_) {
      is_json_ = NamedJson() || Trim(line).starts_with('{') || Trim(line).starts_with('[');
    } else if (yaml_lines_ == 1 && !marked_as_yaml_ && line.starts_with("{\"")) {
      is_json_ = true;
      Flush();
    }
    marked_as_yaml_ |= StartsYamlDocument(line) || line.starts_with('#');
  }

  void Keep(std::string_view line) {
    if (text_.empty()) first_line_ = static_cast<int>(lines_.line_number());
    text_.append(line).push_back('\n');
  }

  void AddJsonLine(std::string_view line) {
    // A record at the margin is no part of a broken line before it, unless a list awaits an item.
    const bool awaits_item = name().ends_with(".json") && open_brackets_.ends_with('[') &&
                             (Trim(text_).ends_with('[') || Trim(text_).ends_with(','));
    if (line.starts_with("{\"") && text_.starts_with("{\"") && !awaits_item) Flush();
    if (text_.empty() && (StartsYamlDocument(line) || line.starts_with('#'))) return;
    if (text_.empty() && line.ends_with('}')) {
      auto value = ParseJson(line, name(), static_cast<int>(lines_.line_number()));
      if (value.ok()) return Emit({*std::move(value)});
    }
    Keep(line);
    TrackBrackets(line, open_brackets_);
    if (open_brackets_.empty()) Flush();
  }

  void AddYamlLine(std::string_view line) {
    if (StartsYamlDocument(line) && yaml_lines_ > 0) Flush();
    Keep(line);
    yaml_lines_ += !IsYamlFiller(line);
  }

  void Flush() {
    if (going_ && !text_.empty()) is_json_ ? FlushJson() : FlushYaml();
    Forget();
  }

  void Forget() {
    text_.clear();
    open_brackets_.clear();
    yaml_lines_ = 0;
  }

  void FlushJson() {
    absl::StatusOr<Json> value = ParseJson(Trim(text_), name(), first_line_);
    if (value.ok()) return Emit({*std::move(value)});
    // YAML's flow style, or a Python dict, also starts with a bracket.
    const std::string_view inside = Trim(Trim(text_).substr(1));
    const bool flow = Trim(text_).starts_with('{') && !inside.starts_with('"');
    if (flow && !NamedJson() && open_brackets_.empty()) return FlushYaml();
    going_ = visit_(value.status());
  }

  void FlushYaml() {
    if (may_be_base64_ && !marked_as_yaml_ && IsBase64(text_)) return FlushBase64();
    Warnings warnings;
    auto values = ParseYaml(text_, name(), {kJobTextKeys, &warnings, first_line_});
    if (!values.ok()) {
      going_ = visit_(values.status());
      return;
    }
    for (Json& value : *values) Emit({std::move(value), std::exchange(warnings, {})});
  }

  void FlushBase64() {
    std::optional<std::string> bytes = DecodeBase64(text_);
    if (!bytes) {
      going_ = visit_(InvalidError(name(), ": is neither a config nor whole base64"));
      return;
    }
    ReadWrapped(std::make_unique<MemorySource>(Cat(name(), " (base64)"), *std::move(bytes)), false,
                visit_);
  }

  void Emit(Document document) {
    if (!document.value.is_array()) {
      going_ = going_ && visit_(std::move(document));
      return;
    }
    for (Json& item : document.value.mutable_items()) {
      going_ = going_ && visit_(Document{std::move(item), std::exchange(document.warnings, {})});
    }
  }

  LineReader lines_;
  bool may_be_base64_;
  DocumentVisitor visit_;
  std::string text_, open_brackets_;
  int first_line_ = 1, yaml_lines_ = 0;
  bool going_ = true, is_json_ = false, marked_as_yaml_ = false, dropping_ = false;
};

absl::StatusOr<Json> ReadPickledConfig(ByteSource& source) {
  ASSIGN_OR_RETURN(const std::string bytes, source.ReadAll(kMaxConfigBytes));
  ASSIGN_OR_RETURN(const Pickle pickle, At(source.name(), ParsePickle(bytes)));
  return At(source.name(), PickleToJson(*pickle.root));
}

void ReadWrapped(std::unique_ptr<ByteSource> source, bool may_be_base64, DocumentVisitor visit) {
  const absl::StatusOr<std::string_view> head = source->Peek(2);
  if (!head.ok()) {
    visit(head.status());
  } else if (head->starts_with('\x80') || *head == "(d" || *head == "}q") {
    const absl::StatusOr<Json> value = ReadPickledConfig(*source);
    if (!value.ok()) {
      visit(value.status());
      return;
    }
    for (const Json& item : AsList(*value)) {
      if (!visit(Document{item})) return;
    }
  } else if (const auto text = DecodeText(std::move(source)); text.ok()) {
    DocumentSplitter(**text, may_be_base64, visit).Run();
  } else {
    visit(text.status());
  }
}

}  // namespace

void ForEachDocument(std::unique_ptr<ByteSource> source, DocumentVisitor visit) {
  ReadWrapped(std::move(source), true, visit);
}

}  // namespace trainyard
