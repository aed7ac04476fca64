#include "lib/text/tokenizer/tokenizer_class.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/escaping.h"

#include "lib/json/yaml.h"
#include "lib/text/tokenizer/pipeline_steps.h"

namespace trainyard {
namespace {

constexpr std::string_view kClassesYaml =
#include "lib/text/tokenizer/classes.yaml.inc"
    ;

// In the order in which those that the vocabulary lacks get their ids.
constexpr std::string_view kNamedTokens[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                             "pad_token", "cls_token", "mask_token"};
constexpr int64_t kMaxExtraIds = 1 << 16;

const Json& ClassTable() {
  static const Json table = ParseYaml(kClassesYaml, "classes.yaml")->at(0);
  return table;
}

const Json& ClassListing(std::string_view key, std::string_view word) {
  for (const auto& [name, entry] : ClassTable()["classes"].members()) {
    if (HasWord(TextOr(entry[key]), word)) return entry;
  }
  return ClassTable()[""];
}

const Json& ClassNamed(std::string_view name) {
  if (name.ends_with("Fast")) name.remove_suffix(4);
  const Json& entry = ClassTable()["classes"][name];
  return entry.is_null() ? ClassListing("also", name) : entry;
}

void FillSlots(const Json& values, Json& part) {
  if (TextOr(part).starts_with('$')) {
    const Json& value = values[TextOr(part).substr(1)];
    part = value["content"].is_string() ? value["content"] : value;
  } else if (part.is_array()) {
    for (Json& item : part.mutable_items()) FillSlots(values, item);
  } else if (part.is_object()) {
    for (Json::Member& member : part.mutable_members()) FillSlots(values, member.second);
  }
}

const Json* StepOfType(const Json& stage, std::string_view list_key, std::string_view type) {
  for (const Json* step : FlattenSteps(stage, list_key)) {
    if ((*step)["type"] == type) return step;
  }
  return nullptr;
}

// Any two pieces that spell a third merge, in the order of that one's id.
Json MergesOfPieces(const SentencePieceModel& model) {
  absl::flat_hash_map<std::string, size_t> ids;
  for (size_t id = 0; id < model.pieces.size(); ++id) ids[model.pieces[id].text] = id;
  Json merges = Json::List();
  for (const SentencePieceModel::Piece& piece : model.pieces) {
    const std::string_view text = piece.text;
    for (size_t cut = 1; cut < text.size(); ++cut) {
      if (ids.contains(AbslView(text.substr(0, cut))) && ids.contains(AbslView(text.substr(cut))))
        merges.Push(Json::List({text.substr(0, cut), text.substr(cut)}));
    }
  }
  return merges;
}

}  // namespace

std::string_view TokenText(const Json& token) { return TextOr(token, TextOr(token["content"])); }

TokenizerClass::TokenizerClass(const Json& config, const Json& model, const Json& changes)
    : settings_(config), changes_(changes) {
  for (const auto& [key, value] : changes.members()) {
    if (value.is_bool()) settings_.Set(key, value);
  }
  const std::string_view type = TextOr(model["model_type"]);
  const std::string_view name = TextOr(config["tokenizer_class"], TextOr(model["tokenizer_class"]));
  class_ = name.empty() || HasWord(TextOr(ClassTable()["overruled"]), type)
               ? &ClassListing("model_types", type)
               : &ClassNamed(HasWord(TextOr(ClassTable()["as_saved"]), type) ? "" : name);
}

void TokenizerClass::AssumeClass(std::string_view name) {
  if (class_->is_null()) class_ = &ClassNamed(name);
}

void TokenizerClass::Apply(bool is_saved, Json& description) {
  // Many byte-level models are published under Llama's class, and keep their file.
  if (class_ == &ClassNamed("LlamaTokenizer") &&
      (StepOfType(description["pre_tokenizer"], "pretokenizers", "ByteLevel") != nullptr ||
       StepOfType(description["decoder"], "decoders", "ByteLevel") != nullptr)) {
    class_ = &ClassNamed("");
  }
  if (builds_pipeline()) Rebuild(description);
  AddNamedTokens(description);
  description.Set("split_special_tokens", settings_["split_special_tokens"]);
  Json around = (*class_)["puts"];
  if (!is_saved && around.members().empty()) {  // Beside a tokenizer.json these two are not read.
    around = Json::Object();
    if (settings_["add_bos_token"] == true) around.Set("before", "bos_token");
    if (settings_["add_eos_token"] == true) around.Set("after", "eos_token");
  }
  if (around.is_object()) PutAround(around, description);
}

void TokenizerClass::Rebuild(Json& description) {
  for (const auto& [key, value] : (*class_)["defaults"].members()) {
    const bool may_be_none = key.ends_with("_token");
    if (may_be_none ? settings_.Find(key) == nullptr : settings_[key].is_null())
      settings_.Set(key, value);
  }
  Json values = settings_, pipeline = (*class_)["pipeline"];
  const bool adds_space = values["add_prefix_space"] == true;
  values.Set("prefix_spaces", adds_space ? 1 : 0);
  values.Set("prepend_scheme", !adds_space                ? "never"
                               : values["legacy"] == true ? "always"
                                                          : "first");
  const Json* table = StepOfType(description["normalizer"], "normalizers", "Precompiled");
  values.Set("precompiled", table != nullptr ? *table : Json());
  FillSlots(values, pipeline);
  for (const char* key : {"vocab", "merges"})
    pipeline.Slot("model").Set(key, std::move(description.Slot("model").Slot(key)));
  for (const char* stage : {"model", "normalizer", "pre_tokenizer", "decoder"})
    description.Set(stage, std::move(pipeline.Slot(stage)));
  if (!settings_["added_tokens_decoder"].is_null() && description["saved_tokens"] != false)
    description.Erase("added_tokens");
}

// A token with no id gets that of its piece, or else the next that is free.
void TokenizerClass::AddNamedTokens(Json& description) {
  Json::Array& tokens = description.Slot("added_tokens").mutable_items();
  absl::flat_hash_map<std::string, size_t> places;
  for (size_t i = 0; i < tokens.size(); ++i) places[std::string(TokenText(tokens[i]))] = i;
  const auto add = [&](const Json& given, bool replaces) {
    const std::string content(TokenText(given));
    if (content.empty()) return;
    Json token = given.is_object() ? given : Json::Object({{"content", content}});
    if (token["special"].is_null()) token.Set("special", !replaces);
    if (token["normalized"].is_null()) token.Set("normalized", token["special"] != true);
    const auto [place, is_new] = places.try_emplace(content, tokens.size());
    token.Set("id", is_new ? Json() : tokens[place->second]["id"]);
    if (is_new || replaces) (is_new ? tokens.emplace_back() : tokens[place->second]) = token;
  };
  Json::Members listed = settings_["added_tokens_decoder"].members();
  std::ranges::stable_sort(listed, NaturalLess, &Json::Member::first);
  for (const auto& [id, token] : listed) add(token, true);
  for (const std::string_view key : kNamedTokens) add(settings_[key], false);
  for (const auto& [key, token] : settings_.members()) {
    if (key.ends_with("_token")) add(token, false);
  }
  bool has_extra_ids = false;
  for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
    for (const auto& [name, token] : settings_[key].members()) add(token, false);
    for (const Json& token : settings_[key].items()) {
      add(token, false);
      has_extra_ids |= TokenText(token).starts_with("<extra_id_");
    }
  }
  if (!(*class_)["defaults"]["extra_ids"].is_null() && !has_extra_ids) {
    for (int64_t n = 0; n < std::min(IntOr(settings_["extra_ids"], 0), kMaxExtraIds); ++n)
      add(Cat("<extra_id_", n, ">"), false);
  }
  for (const auto& [key, value] : changes_.members()) {
    for (const Json& token : AsList(value)) add(token, false);
    settings_.Set(key, value);
  }
}

void TokenizerClass::PutAround(const Json& keys, Json& description) const {
  Json step = Json::Object({{"type", "Around"}});
  for (const auto& [side, key] : keys.members()) step.Set(side, TokenText(settings_[TextOr(key)]));
  description.Set("post_processor", std::move(step));
}

Json DescribeSentencePiece(const SentencePieceModel& model) {
  using Kind = SentencePieceModel::Kind;
  const bool is_bpe = model.algorithm == SentencePieceModel::Algorithm::kBpe;
  Json vocabulary, added = Json::List();
  for (size_t id = 0; id < model.pieces.size(); ++id) {
    const SentencePieceModel::Piece& piece = model.pieces[id];
    if (is_bpe) vocabulary.mutable_members().emplace_back(piece.text, id);
    if (!is_bpe) vocabulary.Push(Json::List({piece.text, double{piece.score}}));
    if (piece.kind == Kind::kControl || (is_bpe && piece.kind == Kind::kUserDefined))
      added.Push(
          Json::Object({{"content", piece.text}, {"special", piece.kind == Kind::kControl}}));
  }
  Json description = Json::Object({{"added_tokens", std::move(added)}, {"saved_tokens", false}});
  description.Slot("model").Set("vocab", std::move(vocabulary));
  if (is_bpe) description.Slot("model").Set("merges", MergesOfPieces(model));
  if (model.normalisation_table.empty()) return description;
  description.Set(
      "normalizer",
      Json::Object({{"type", "Precompiled"},
                    {"precompiled_charsmap", absl::Base64Escape(model.normalisation_table)}}));
  return description;
}

}  // namespace trainyard
