# Rewrite a date as ISO 8601 has it: "Friday, 3 March 1995" becomes "1995-03-03".
data: dates-{split}.jsonl
input: "{written}"
target: "{iso}"
metrics: [accuracy, loss]
max_new_tokens: 24
