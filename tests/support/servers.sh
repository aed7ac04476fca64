# shellcheck shell=bash
# Servers that live on loopback for one test.

# Below the range that the kernel hands out by itself, and never the same one twice.
free_port() {
  local port
  while port=$((20000 + SRANDOM % 12000)) && { grep -q -s -x "$port" ports.txt || listens "$port"; }; do :; done
  echo "$port" | tee -a ports.txt
}

listens() { (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# eventually COMMAND...: retries for up to 90 seconds.
eventually() {
  local deadline=$((SECONDS + 90))
  until "$@" >/dev/null 2>&1; do
    [ "$SECONDS" -lt "$deadline" ] || fail "timed out: $*"$'\n'"$(tail -n 3 ./*.log)"
    sleep 0.2
  done
}

servers=() litter=()
stop_servers() {
  kill -KILL "${servers[@]}" 2>/dev/null || true
  for pattern in "${litter[@]}"; do compgen -G "$pattern" | xargs -r rm -f || true; done
}

serve() {
  unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY all_proxy ALL_PROXY
  trap stop_servers EXIT
  "$@" >>"${1##*/}.log" 2>&1 &
  servers+=($!)
  disown
}

# from_conda_forge FOLDER PROGRAM PACKAGE...: puts FOLDER/bin on PATH, installing there if need be.
from_conda_forge() {
  if [ ! -x "$1/bin/$2" ]; then
    command -v micromamba >/dev/null || skip "micromamba is needed to install $2"
    micromamba create -y -q -p "$1" -c conda-forge "${@:3}" >&2
  fi
  PATH=$1/bin:$PATH
}
