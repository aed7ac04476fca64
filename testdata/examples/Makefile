include trainyard.mk

RANKS := 8 16 64
ESTIMATE_FLAGS := --require-fit

all: $(RANKS:%=rank-%.k8s.yaml)

rank-%.job.jsonl: axolotl.yml team.yaml
	decode-config axolotl.yml --defaults team.yaml --sweep lora_r=$* -o $@
