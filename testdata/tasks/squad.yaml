# SQuAD 1.1 (Rajpurkar et al., 2016), a question a line, as the datasets library exports it.
data: squad/validation.jsonl
input: "question: {question} context: {context}"
target: "{answers.text}"
metrics: [squad]
max_input_tokens: 512
max_new_tokens: 32
