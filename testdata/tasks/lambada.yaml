# LAMBADA (Paperno et al., 2016). Split each passage before its last word:
#   jq -c '.text | capture("(?s)^(?<context>.*) (?<word>[^ ]*)$")' lambada_test.jsonl
type: score
data: lambada/test.jsonl
input: "{context}"
target: "{word}"
metrics: [accuracy, loss]
