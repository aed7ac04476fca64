# shellcheck shell=bash
# The shell target trains a tiny model with each trainer, from that trainer's own kind of config.

# shellcheck source=tests/support/trainers.sh
source "$ROOT/tests/support/trainers.sh"

write_chats() {
  mkdir data
  jq -nc 'range(32) | {messages: [{role: "user", content: "Count on from \(.)"}, {role: "assistant", content: "\(. + 1)"}]}' >data/train.jsonl
}

# trains CONFIG: for 6 steps at a changed rate, and then as a restart that has lost the last two.
trains() {
  gen-podspec "$1" --target shell --set gpus=0 --set learning_rate=0.002 --set max_steps=6 |
    sed 's/start-[$][$]/start/' >job.sh # So that the second shell knows when the first began.
  on_loopback sh job.sh
  equal "$(jq -c '{global_step, rate: .log_history[0].learning_rate}' saves/checkpoint-4/trainer_state.json)" \
    '{"global_step":4,"rate":0.002}'
  stat -c %y saves/checkpoint-2/trainer_state.json >saved-at
  rm -r saves/checkpoint-6
  find saves -maxdepth 1 -type f -delete
  sed 's/^TRAINYARD_RESTARTS=0$/TRAINYARD_RESTARTS=1/' job.sh >again.sh
  on_loopback sh again.sh
  equal "$(jq .global_step saves/checkpoint-6/trainer_state.json)" 6
  stat -c %y saves/checkpoint-2/trainer_state.json | cmp - saved-at
}

test_trl_trains() {
  use_trainer trl
  write_chats
  cat >sft.yaml <<'YAML'
model_name_or_path: model
dataset_name: data
output_dir: saves
max_length: 64
per_device_train_batch_size: 2
lr_scheduler_type: constant
logging_steps: 1
save_steps: 2
use_cpu: true
bf16: false
report_to: none
YAML
  trains sft.yaml
}

test_axolotl_trains() {
  use_trainer axolotl
  write_chats
  cat >axolotl.yml <<'YAML'
base_model: model
datasets: [{path: data/train.jsonl, ds_type: json, type: chat_template}]
output_dir: saves
adapter: lora
lora_r: 4
lora_alpha: 8
lora_target_linear: true
lora_mlp_kernel: false
lora_qkv_kernel: false
lora_o_kernel: false
sequence_len: 64
micro_batch_size: 2
optimizer: adamw_torch
lr_scheduler: constant
warmup_steps: 0
logging_steps: 1
save_steps: 2
bf16: false
dataset_num_proc: 1
YAML
  trains axolotl.yml
}

test_llama_factory_trains() {
  use_trainer llama-factory
  write_chats
  echo '{"chats": {"file_name": "train.jsonl", "formatting": "sharegpt", "columns": {"messages": "messages"},
    "tags": {"role_tag": "role", "content_tag": "content", "user_tag": "user", "assistant_tag": "assistant"}}}' >data/dataset_info.json
  cat >factory.yaml <<'YAML'
model_name_or_path: model
stage: sft
do_train: true
finetuning_type: lora
dataset: chats
template: chatml
output_dir: saves
overwrite_output_dir: true
cutoff_len: 64
per_device_train_batch_size: 2
lr_scheduler_type: constant
logging_steps: 1
save_steps: 2
report_to: none
YAML
  trains factory.yaml
}
