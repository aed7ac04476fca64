# shellcheck shell=bash
# The shell examples of the README and the man pages.

# What an example needs beyond the checkout.
export NEEDS_A_MODEL='[-]-fetch' NEEDS_A_STORE='s3://' NEEDS_A_CLUSTER='kubectl'

# examples_of PAGE: each line that starts with a prompt, with its continuations.
examples_of() {
  sed -e 's/^\.Dl //; s/\\e$/\\/' "$1" |
    awk '/^\$ / || goes_on { sub(/^\$ /, ""); goes_on = /[\\|]$/; sub(/\\$/, ""); printf "%s%s", $0, goes_on ? " " : "\n" }'
}

# run_examples GREP_OPTION...: runs those that grep selects, page by page, into the file `printed`.
run_examples() {
  local page count=0
  for page in "$ROOT/README.md" "$ROOT"/man/*; do
    [[ $page != */trainyard-tutorial.7 ]] || continue # It trains, so it is among the peers' tests.
    examples_of "$page" >all.txt
    grep -v '^cd ' all.txt | grep -E "$@" >chosen.txt || continue
    count=$((count + $(wc -l <chosen.txt)))
    rm -rf checkout && mkdir checkout && cp -r "$ROOT/testdata" "$ROOT/scripts" checkout
    { grep '^cd ' all.txt || true; } >>chosen.txt
    grep -F -x -f chosen.txt all.txt >script.sh
    (cd checkout && env -u MAKEFLAGS -u MAKELEVEL bash -e -x -o pipefail ../script.sh) >>printed 2>trace ||
      fail "an example of $page failed: $(tail -n 5 trace)"
  done
  [ "$count" -gt 0 ] || fail "no example was found"
}
