# PIQA (Bisk et al., 2020), with each row's label in the row, as the datasets library exports it.
type: choice
data: piqa/validation.jsonl
input: "Question: {goal}\nAnswer:"
choices: ["{sol1}", "{sol2}"]
target: "{label}"
metrics: [accuracy, accuracy_norm]
