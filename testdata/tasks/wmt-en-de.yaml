# WMT news, English to German, from two line-aligned files. T5X's recipe uses four beams.
data:
  source: wmt/{split}.en
  reference: wmt/{split}.de
input: "translate English to German: {source}"
target: "{reference}"
metrics: [bleu]
beams: 4
max_new_tokens: 256
