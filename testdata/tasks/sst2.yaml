# SST-2 (Socher et al., 2013), from GLUE's dev.tsv: columns "sentence" and "label".
type: choice
data: sst2/dev.tsv
input: "Is this review positive or negative? {sentence}"
choices: [negative, positive]
target: "{label}"
metrics: [accuracy]
