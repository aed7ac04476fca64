#pragma once

#include <memory>
#include <span>
#include <vector>

#include "lib/kernels/output_layer.h"
#include "lib/model/wiring.h"

namespace trainyard {

// What the decoder has seen of one text. Copy it to continue that text in several ways: the copies
// share their past. It must not outlive the Transformer that filled it.
struct Sequence {
  KvCache self;
  std::shared_ptr<const KvCache> input;  // Cross-attention's keys and values; null for a decoder.
  PagePool::Page state;                  // Of recurrent layers.
  // Under LongRoPE, a text that turns out to be long is read again, so its tokens are kept till
  // then.
  std::vector<Token> short_text;
  bool is_long = false;
};

// The forward pass of every family, over ragged batches with no padding.
//
// A sequence's results are the same to the bit whatever else is in the batch, and however its
// tokens are divided among calls. For one caller at a time; it uses all threads.
class Transformer {
 public:
  struct Feed {
    Sequence* sequence;  // At most once in a call.
    std::span<const Token> tokens;
    size_t outputs;          // How many of the last positions are wanted.
    size_t text_tokens = 0;  // The whole text's length, if it is known to go on.
  };

  // Borrows `model`.
  explicit Transformer(const Model& model);

  const ModelSpec& config() const { return model_.config; }

  // Runs the encoder, and gives an empty decoder sequence for each input. No input is empty.
  std::vector<Sequence> Encode(std::span<const std::span<const Token>> inputs);

  // Appends each feed's tokens to its sequence. Returns a row for each wanted position, in order,
  // ready for output() and valid until the next call.
  Rows Decode(std::span<const Feed> feeds);

  OutputLayer& output() { return output_; }

  // Callers size their batches so that the pages in use stay within the budget. Apart from those
  // for its positions, each sequence that is fed takes state_pages().
  size_t pages_in_use() const {
    return pool_.pages_in_use() + state_pool_.pages_in_use() * state_pages();
  }
  size_t state_pages() const {
    return (state_pool_.page_size() + pool_.page_size() - 1) / pool_.page_size();
  }
  size_t page_budget() const { return page_budget_; }

 private:
  Feed WithRightLength(Feed feed, std::vector<Token>& storage) const;
  void AddPiece(StackPass& pass, std::span<const Token> tokens, size_t outputs, Sequence& sequence);
  Rows Run(StackPass& pass);
  void StoreInputs(const StackPass& pass, const Rows& encoded, std::vector<Sequence>& sequences);

  const Model& model_;
  OutputLayer output_;
  Wiring wiring_;
  PagePool &pool_, &state_pool_;
  size_t page_budget_;
  std::vector<PageCopy> page_copies_;
  Matrix hidden_;
};

}  // namespace trainyard
