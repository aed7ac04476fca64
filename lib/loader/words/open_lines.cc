// ModelZoo's text for encoders with decoders: tokens with spaces between them, and a document or a
// sentence to a line. A ticket's content is the list of its line in each file.

#include <algorithm>

#include "lib/base/numbers.h"
#include "lib/base/utf8.h"
#include "lib/io/line_reader.h"
#include "lib/io/text.h"
#include "lib/loader/openers.h"
#include "lib/loader/words/noise.h"
#include "lib/loader/words/stages.h"
#include "lib/loader/words/vocabulary.h"

namespace trainyard {
namespace {

constexpr size_t kMaxDocumentWords = 65'536;  // Of a longer one, a random stretch is taken.

absl::StatusOr<TicketStream> StreamAlignedLines(FileSystem& files,
                                                const std::vector<std::string>& paths) {
  std::vector<std::pair<std::shared_ptr<ByteSource>, std::shared_ptr<LineReader>>> readers;
  for (const std::string& path : paths) {
    ASSIGN_OR_RETURN(const std::shared_ptr<ByteSource> text, OpenText(files, path));
    readers.emplace_back(text, std::make_shared<LineReader>(*text));
  }
  return [readers](Ticket& ticket) mutable -> absl::StatusOr<bool> {
    std::string ended;
    for (const auto& [text, lines] : readers) {
      ASSIGN_OR_RETURN(const std::optional<std::string_view> line, lines->Next());
      line ? ticket.content.Push(ReplaceAll(*line, std::string(1, '\0'), ""))
           : void(ended = text->name());
    }
    if (ticket.content.is_null()) return false;
    ticket.line = readers[0].second->line_number();
    ticket.offset = readers[0].second->offset();
    if (ended.empty()) return true;
    readers.clear();
    return absl::OutOfRangeError(
        Cat(ended, ": has fewer lines than the file that it is paired with"));
  };
}

const std::string& LineOf(const Json& content, size_t file) {
  return content.items()[file].as_string();
}

// Takes up to `count` words off `text`.
std::string_view TakeWords(std::string_view& text, size_t count) {
  const std::string_view start = text;
  while (count > 0 && !TakePythonWord(text).empty()) --count;
  return start.substr(0, start.size() - text.size());
}

std::string_view RandomStretch(std::string_view document, Random& random) {
  if (document.size() <= 2 * kMaxDocumentWords) return document;
  const size_t stretches = CeilDiv(CountWords(document), kMaxDocumentWords);
  TakeWords(document, random.Below(stretches) * kMaxDocumentWords);
  return TakeWords(document, kMaxDocumentWords);
}

// Joins each `documents` lines and cuts them into pieces of `words`. Too few at the end are lost.
TicketStream CutDocuments(TicketStream lines, size_t documents, size_t words, uint64_t seed) {
  return [lines = std::move(lines), documents, words, random = Random(seed), last = Ticket(),
          text = std::string(), taken = size_t{0}](Ticket& ticket) mutable -> absl::StatusOr<bool> {
    while (true) {
      std::string_view rest = std::string_view(text).substr(taken);
      const std::string_view piece = TakeWords(rest, words);
      taken += piece.size();
      if (std::string_view probe = piece; !TakePythonWord(probe).empty()) {
        ticket = last;
        ticket.content = Json::List({piece});
        return true;
      }
      std::string joined;
      for (size_t i = 0; i < documents; ++i) {
        ASSIGN_OR_RETURN(const bool found, lines(ticket));
        if (!found) return false;
        joined.append(RandomStretch(LineOf(ticket.content, 0), random)).push_back(' ');
      }
      text = std::move(joined);
      taken = 0;
      ticket.content = Json();
      last = ticket;
    }
  };
}

struct PairedRows {
  std::shared_ptr<const VocabularyFile> vocabulary;
  size_t input_length, target_length;
  int32_t start_id, end_id;
  int64_t input_pad, label_pad;

  static absl::StatusOr<PairedRows> Create(const Json& config, const Opening& opening) {
    // ModelZoo's do_lower puts only the names of the special tokens in lower case.
    const auto token = [&](std::string_view key) {
      return config["do_lower"] == true ? Lower(TextOr(config[key])) : config[key].as_string();
    };
    ASSIGN_OR_RETURN(const auto words, VocabularyFile::Load(opening.store, config, "src_vocab_file",
                                                            false, token("oov_token")));
    const int32_t pad = words->IdOf(token("pad_token"));
    return PairedRows{words,
                      static_cast<size_t>(config["src_max_sequence_length"].as_int()),
                      static_cast<size_t>(config["tgt_max_sequence_length"].as_int()),
                      words->IdOf(token("sos_token")),
                      words->IdOf(token("eos_token")),
                      IntOr(config["input_pad_id"], pad),
                      IntOr(config["labels_pad_id"], pad)};
  }

  void Add(std::span<const int32_t> inputs, std::vector<int32_t> targets, Batch& batch) const {
    targets.insert(targets.begin(), start_id);
    const size_t size = targets.size();
    AddPadded("input_ids", inputs, input_length, input_pad, batch);
    AddPadded("decoder_input_ids", targets, target_length, input_pad, batch);
    AddOnes("attention_mask", inputs.size(), input_length, 0, batch);
    AddOnes("decoder_attention_mask", size, target_length, 0, batch);
    targets.push_back(end_id);
    AddPadded("labels", std::span(targets).subspan(1), target_length, label_pad, batch);
    batch.AddRow("decoder_input_length", 1)[0] = size;
  }
};

absl::Status AddLineShards(const Json& config, size_t names, const Opening& opening,
                           RowDecoder::Add add, LoaderPlan& plan) {
  ASSIGN_OR_RETURN(const auto listed,
                   ReadMetaFiles(Json::List({config["src_data_dir"]}), names, opening));
  std::vector<RowShard> shards;
  shards.reserve(listed.size());
  for (const ListedFiles& files : listed) {
    shards.push_back({files.paths[0], DataFormat::kLines, files.rows});
    shards.back().open = [paths = files.paths](FileSystem& store) {
      return StreamAlignedLines(store, paths);
    };
  }
  plan.format = "text_lines";
  if (config["dynamic_loss_weight"] == true)
    plan.finish = LossScale("loss_weight", "decoder_attention_mask", plan.batch_size);
  return AddListedShards(std::move(shards), {std::move(add)}, config, opening, plan);
}

}  // namespace

absl::Status OpenSpanCorruption(const Json& config, const Opening& opening, LoaderPlan& plan) {
  ASSIGN_OR_RETURN(const PairedRows rows, PairedRows::Create(config, opening));
  const SpanLengths lengths = LengthsBeforeCorruption(rows.input_length);
  if (lengths.target > rows.target_length) {
    return InvalidError("tgt_max_sequence_length must be at least ", lengths.target,
                        " for inputs of ", rows.input_length);
  }
  const int32_t ids = rows.vocabulary->size() + config["extra_ids"].as_int();
  plan.vocab_size = ids;
  // `check` must not lose the last documents.
  const bool packs = config["pack_sequences"] == true && opening.faults == nullptr;
  plan.regroup = [lengths, documents = packs ? config["num_documents_to_concatenate"].as_int() : 1](
                     TicketStream lines, uint64_t seed) {
    return CutDocuments(std::move(lines), documents, lengths.tokens, seed);
  };
  const auto add = [rows, ids](const Json& lines, const Ticket& ticket, Batch& batch) {
    Random random(ticket.seed);
    CorruptedSpans sample =
        CorruptSpans(IdsOfWords(*rows.vocabulary, LineOf(lines, 0)), ids - 1, random);
    rows.Add(sample.inputs, std::move(sample.targets), batch);
    return absl::OkStatus();
  };
  return AddLineShards(config, 1, opening, add, plan);
}

// A pair is passed over if either side is empty or too long.
absl::Status OpenTranslation(const Json& config, const Opening& opening, LoaderPlan& plan) {
  ASSIGN_OR_RETURN(const PairedRows rows, PairedRows::Create(config, opening));
  plan.vocab_size = rows.vocabulary->size();
  plan.buckets_by_targets = true;
  plan.regroup = [rows](const TicketStream& pairs, uint64_t) -> TicketStream {
    return [rows, pairs](Ticket& ticket) -> absl::StatusOr<bool> {
      while (true) {
        ASSIGN_OR_RETURN(const bool found, pairs(ticket));
        if (!found) return false;
        const size_t input = CountWords(LineOf(ticket.content, 0)),
                     target = CountWords(LineOf(ticket.content, 1));
        if (input > 0 && input < rows.input_length && target > 0 && target < rows.target_length)
          return true;
      }
    };
  };
  const auto add = [rows](const Json& lines, const Ticket&, Batch& batch) {
    rows.Add(IdsOfWords(*rows.vocabulary, LineOf(lines, 0)),
             IdsOfWords(*rows.vocabulary, LineOf(lines, 1)), batch);
    return absl::OkStatus();
  };
  return AddLineShards(config, 2, opening, add, plan);
}

}  // namespace trainyard
