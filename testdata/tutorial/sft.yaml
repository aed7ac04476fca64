# A recipe for `trl sft`, small enough for a CPU: teach a chat model to write a date as 1995/03/24.
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
dataset_name: data
output_dir: runs

use_peft: true
lora_r: 8
lora_alpha: 16
lora_target_modules: all-linear

max_length: 128
per_device_train_batch_size: 4
learning_rate: 1.0e-3
max_steps: 12
gradient_checkpointing: false
bf16: false

logging_steps: 1
save_steps: 6
report_to: none
