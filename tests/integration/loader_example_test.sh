# shellcheck shell=bash

# PyTorch is too large to install for one test, so this uses the peers of `make bench`.
test_the_pytorch_example_reports_its_batches() {
  [ -n "${PEER_PYTHON:-}" ] || [ -e "$ROOT/build/peers/installed.txt" ] || skip "PyTorch is not installed"
  bench-loader --num-epochs 1 --exec -- "$ROOT/scripts/peer-python" "$ROOT/scripts/torch_loader_example.py" >out
  equal "$(jq -c '.bench.loaders[0] | [.steps, .tokens, .peak_memory_bytes > 5e7]' out)" '[128,4194304,true]'
}
