# One subject of MMLU (Hendrycks et al., 2021), five-shot: "question", "choices" and "answer" (0 to 3).
type: choice
data: mmlu/{split}.jsonl
fewshot: {n: 5, data: mmlu/dev.jsonl}
input: "{question}\nA. {choices[0]}\nB. {choices[1]}\nC. {choices[2]}\nD. {choices[3]}\nAnswer:"
choices: [A, B, C, D]
target: "{answer}"
metrics: [accuracy]
