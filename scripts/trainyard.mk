# Pattern rules from a job's config to what Trainyard's commands make of it. In your Makefile:
#
#   include trainyard.mk
#   all: lora.k8s.yaml
#
# trainyard(7) lists the rules and their variables, and has a sweep as its example.

# -o gives a file its name only if the command succeeds, so no target is ever half made.
%.job.jsonl: %.yaml
	decode-config $(DECODE_FLAGS) -o $@ $<
%.job.jsonl: %.yml
	decode-config $(DECODE_FLAGS) -o $@ $<
%.job.jsonl: %.json
	decode-config $(DECODE_FLAGS) -o $@ $<

%.estimate.jsonl: %.job.jsonl
	estimate $(ESTIMATE_FLAGS) -o $@ $<

%.bench.jsonl: %.estimate.jsonl
	bench-loader $(BENCH_FLAGS) -o $@ $<

%.k8s.yaml: %.estimate.jsonl
	gen-podspec $(PODSPEC_FLAGS) --format yaml -o $@ $<

# A run changes while its config does not, so these two are always made again.
%.health.jsonl: %.job.jsonl trainyard-always
	read-tensors check $(HEALTH_FLAGS) -o $@ <$<

%.eval.jsonl: %.job.jsonl trainyard-always
	eval-ckpt $(EVAL_FLAGS) -o $@ <$<

.PRECIOUS: %.job.jsonl %.estimate.jsonl
.PHONY: trainyard-always
