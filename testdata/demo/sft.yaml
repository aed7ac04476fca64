# The tutorial's recipe, for the tiny model in this folder. scripts/fixtures/chat_demo.py trained both.
model_name_or_path: model
dataset_name: data
output_dir: runs

use_peft: true
lora_r: 6
lora_alpha: 12
lora_target_modules: all-linear

max_length: 64
per_device_train_batch_size: 16
learning_rate: 1.0e-2
max_steps: 180
gradient_checkpointing: false
bf16: false

logging_steps: 10
save_steps: 60
report_to: none
