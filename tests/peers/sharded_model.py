"""sharded_model.py: saves the folder `model` from three ranks, as FSDP and ZeRO 1 to 3 do."""

import os

import deepspeed
import torch
import torch.distributed as dist
import torch.distributed.checkpoint
import transformers
from torch.distributed.fsdp import fully_shard

RANKS = 3


def save(rank):
    os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": str(RANKS)}
    dist.init_process_group("gloo", f"file://{os.getcwd()}/lock", rank=rank, world_size=RANKS)
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # It would be compiled.
    for stage in (1, 2, 3):
        model = transformers.AutoModelForCausalLM.from_pretrained("model", dtype=torch.float32)
        sizes = {"stage": stage, "reduce_bucket_size": 100000, "allgather_bucket_size": 100000}
        config = {"train_micro_batch_size_per_gpu": 1, "zero_optimization": sizes}
        optimizer = torch.optim.Adam(model.parameters())
        engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
        engine.save_checkpoint(f"run/checkpoint-{stage}", tag=f"global_step{stage}")
    model = transformers.AutoModelForCausalLM.from_pretrained("model", dtype=torch.float32)
    fully_shard(model, mesh=dist.device_mesh.init_device_mesh("cpu", (RANKS,)))
    torch.distributed.checkpoint.save(
        {"model": model.state_dict()}, checkpoint_id="run/checkpoint-4/pytorch_model_fsdp_0"
    )


torch.multiprocessing.start_processes(save, nprocs=RANKS, start_method="fork")
