cluster:
  gpu: A100-SXM4-80GB
  gpus: 8
  usd_per_gpu_hour: 2
  image: example/axolotl:1
  volumes:
    - {claim_name: data, mount_path: /data}
