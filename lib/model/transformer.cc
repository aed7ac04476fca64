#include "lib/model/transformer.h"

#include <algorithm>
#include <deque>

#include "lib/kernels/parallel.h"

namespace trainyard {
namespace {

// Enough rows that each weight is used many times, and few enough that activations stay in cache.
constexpr size_t kPassTokens = 4 * kMaxBlockRows;

size_t CacheBudgetBytes(const Model& model) {
  return std::max(size_t{150} << 20, model.size_bytes / 6);
}

}  // namespace

Transformer::Transformer(const Model& model)
    : model_(model),
      output_(model.head, model.config.logit_cap),
      wiring_(model),
      pool_(wiring_.attention(true).pool()),
      state_pool_(wiring_.recurrent().pool()),
      page_budget_(CacheBudgetBytes(model) / (pool_.page_size() * sizeof(float))) {}

std::vector<Sequence> Transformer::Encode(std::span<const std::span<const Token>> inputs) {
  std::vector<Sequence> sequences;
  for (size_t next = 0; next < inputs.size();) {
    StackPass pass = {model_.encoder, config().encoder, false};
    std::deque<Sequence> texts;  // Each layer in turn reuses their pages.
    do {
      AddPiece(pass, inputs[next], inputs[next].size(), texts.emplace_back());
    } while (++next < inputs.size() && pass.rows + inputs[next].size() <= kPassTokens);
    StoreInputs(pass, Run(pass), sequences);
  }
  return sequences;
}

// Empties a sequence that is about to become long, and puts its tokens before the feed's.
Transformer::Feed Transformer::WithRightLength(Feed feed, std::vector<Token>& storage) const {
  Sequence& sequence = *feed.sequence;
  if (config().long_text_tokens == SIZE_MAX || sequence.is_long) return feed;
  sequence.short_text.insert(sequence.short_text.end(), feed.tokens.begin(), feed.tokens.end());
  if (std::max(sequence.short_text.size(), feed.text_tokens) <= config().long_text_tokens)
    return feed;
  feed.tokens = storage = std::move(sequence.short_text);
  sequence = {.is_long = true};
  return feed;
}

Rows Transformer::Decode(std::span<const Feed> given) {
  size_t outputs = 0, tokens = 0;
  std::vector<Feed> feeds;
  std::vector<std::vector<Token>> texts(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    const Feed& feed = feeds.emplace_back(WithRightLength(given[i], texts[i]));
    outputs += feed.outputs;
    tokens += feed.tokens.size();
  }
  const Rows hidden = hidden_.Reshape(outputs, config().hidden_size);
  size_t next = 0, fed = 0, filled = 0;  // `fed` counts the tokens of feeds[next] that are done.
  for (size_t passes = (tokens + kPassTokens - 1) / kPassTokens; passes > 0; --passes) {
    const size_t room = (tokens + passes - 1) / passes;
    tokens -= room;
    StackPass pass = {model_.decoder, config().decoder, true};
    while (pass.rows < room) {
      const Feed& feed = feeds[next];
      const size_t count = std::min(feed.tokens.size() - fed, room - pass.rows);
      const size_t after = feed.tokens.size() - fed - count;
      if (count > 0) {
        AddPiece(pass, feed.tokens.subspan(fed, count),
                 std::min(count, feed.outputs - std::min(feed.outputs, after)), *feed.sequence);
      }
      fed = after == 0 ? 0 : fed + count;
      next += after == 0 ? 1 : 0;
    }
    const Rows last = Run(pass);
    for (size_t row = 0; row < last.count; ++row, ++filled) {
      std::transform(last[row], last[row] + last.width, hidden[filled],
                     [scale = config().logit_scale](float value) { return value * scale; });
    }
  }
  return hidden;
}

void Transformer::AddPiece(StackPass& pass, std::span<const Token> tokens, size_t outputs,
                           Sequence& sequence) {
  const auto list_pages = [&](const KvCache& listed) {
    for (const PagePool::Page& page : listed.pages) pass.page_table.push_back(page.get());
    return pass.page_table.size() - listed.pages.size();
  };
  AttentionLayers& attention = wiring_.attention(pass.is_decoder);
  const KvCache* input = sequence.input.get();
  const size_t position = sequence.self.length;
  sequence.self.Grow(tokens.size(), attention.pool(), page_copies_);
  if (state_pages() > 0) MakeOwn(sequence.state, state_pool_, page_copies_);
  pass.pieces.push_back(
      {tokens, position, pass.rows, tokens.size(), outputs, list_pages(sequence.self), input,
       input != nullptr ? list_pages(*input) : 0, sequence.state.get(), sequence.is_long});
  pass.rows += tokens.size();
  attention.Cover(sequence.self.length, sequence.is_long);
}

Rows Transformer::Run(StackPass& pass) {
  ParallelFor(page_copies_.size(), [&](size_t i, int) {
    const PageCopy& copy = page_copies_[i];
    copy.from == nullptr ? std::fill_n(copy.to, copy.size, 0.0F)
                         : std::copy_n(copy.from.get(), copy.size, copy.to);
  });
  page_copies_.clear();
  return wiring_.Run(pass);
}

// Computes, once, what every decoder layer will look up in the encoder's output.
void Transformer::StoreInputs(const StackPass& pass, const Rows& encoded,
                              std::vector<Sequence>& sequences) {
  std::vector<std::vector<float*>> pages;
  for (const TextPiece& piece : pass.pieces) {
    auto input = std::make_shared<KvCache>();
    input->Grow(piece.rows, pool_, page_copies_);
    pages.emplace_back();
    for (const PagePool::Page& page : input->pages) pages.back().push_back(page.get());
    sequences.push_back({.input = std::move(input)});
  }
  for (size_t layer = 0; layer < model_.decoder.layers.size(); ++layer) {
    const Rows projected = wiring_.KeysAndValuesOf(encoded, layer);
    ParallelFor(pass.pieces.size(), [&](size_t i, int) {
      wiring_.attention(true).StoreInput(pages[i].data(), layer,
                                         projected.Slice(pass.pieces[i].row, pass.pieces[i].rows));
    });
  }
}

}  // namespace trainyard
