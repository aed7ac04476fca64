# shellcheck shell=bash

test_the_neon_kernels_hold_under_emulation() {
  [ "$(uname -m)" = x86_64 ] || skip "they ran with the unit tests"
  env -u MAKEFLAGS -u MAKELEVEL make -C "$ROOT" BUILD="$BUILD/neon" CXX=aarch64-linux-gnu-g++ \
    CPPFLAGS='-idirafter /usr/include' "$BUILD/neon/tests/kernels"
  qemu-aarch64 "$BUILD/neon/tests/kernels" --success >out || fail "$(grep -A 8 FAILED out)"
  holds out "instruction set: neon" "All tests passed"
}

test_a_processor_without_avx_gets_the_portable_kernels() {
  [ "$(uname -m)" = x86_64 ] || skip "this is no x86 machine"
  line=("$BUILD/bin/eval-ckpt" --task "$ROOT/testdata/run/dates.yaml" --num-examples 8 --threads 1
    "$ROOT/testdata/run/output/checkpoint-300")
  for pair in Nehalem:portable Haswell:avx2; do
    equal "$(qemu-x86_64 -cpu "${pair%:*}" "${line[@]}" 2>/dev/null | jq -c .metrics)" \
      "$(TRAINYARD_ISA=${pair#*:} "${line[@]}" | jq -c .metrics)"
  done
}

test_installed_binaries_are_small_and_static() {
  env -u MAKEFLAGS -u MAKELEVEL make -C "$ROOT" BUILD="$(realpath --relative-to="$ROOT" "$BUILD")" install DESTDIR="$PWD" PREFIX=/opt
  for limit in decode-config:6 estimate:6 gen-podspec:6 bench-loader:16 eval-ckpt:16 read-tensors:16; do
    name=${limit%:*}
    [ "$(stat -c %s "opt/bin/$name")" -lt $((${limit#*:} * 1000000)) ] || fail "$name is too large"
    readelf -l "opt/bin/$name" >headers
    ! grep -q INTERP headers || fail "$name is not static"
    [ -s "opt/share/man/man1/$name.1" ]
  done
}
