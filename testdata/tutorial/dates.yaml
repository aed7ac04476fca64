# A task for eval-ckpt: put each held-out question to the model, and check its answer.
data: data/test.jsonl
chat: true
metrics: [accuracy, loss]
max_new_tokens: 12
