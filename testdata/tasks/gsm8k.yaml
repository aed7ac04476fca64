# GSM8K (Cobbe et al., 2021) for a chat model. Give each row its final number first:
#   jq -c '.number = (.answer | split("#### ")[1] | gsub(","; ""))' test.jsonl
data: gsm8k/{split}.jsonl
chat: true
system: Work step by step, and end with the answer as a number without commas.
input: "{question}"
target: "{number}"
extract: '(-?\d+(?:\.\d+)?)\D*\z'  # The last number.
metrics: [accuracy]
max_new_tokens: 512
