# The run in this folder. scripts/fixtures/demo_run.py trained it.
name: dates
model:
  config:
    model_type: t5
    vocab_size: 112
    d_model: 40
    d_ff: 80
    d_kv: 10
    num_heads: 4
    num_layers: 2
    feed_forward_proj: gated-gelu
    dropout_rate: 0.0
train:
  per_device_train_batch_size: 32
  sequence_length: 20
  torch_dtype: float32
  learning_rate: 1.6e-3
  max_steps: 900
  save_steps: 300
  output_dir: /runs/dates
  resume_from_checkpoint: true
data:
  loaders:
    - name: train
      data_processor: GptHDF5MapDataProcessor
      data_dir: shards
      batch_size: 32
      shuffle: true
cluster:
  gpu: L40S
  gpus: 1
  image: example/trainer:1
  command: [torchrun, train.py]
  volumes:
    - {claim_name: runs, mount_path: /runs}
eval:
  checkpoints: [output]  # A copy of what the run saved.
  tasks: [dates.yaml]
  mode: all
