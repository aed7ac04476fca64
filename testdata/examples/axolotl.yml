base_model: mistralai/Mistral-7B-v0.1
datasets:
  - {path: /data/chats.jsonl, type: chat_template}
adapter: lora
lora_r: 16
lora_target_linear: true
sequence_len: 4096
sample_packing: true
micro_batch_size: 4
max_steps: 1000
gradient_checkpointing: true
flash_attention: true
bf16: true
output_dir: /data/runs/mistral
auto_resume_from_checkpoints: true
