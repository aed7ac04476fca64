# jq -nc --argjson count N -f random_jobs.jq: seeded jobs, of which about half break some rule.
def next: . * 48271 % 2147483647;
def hazards: ["on", "y", "1e-5", "010", "0x1F", "~", "null", "", "a: b", "it's \"so\"\nnow", "$(A)$$", "é😀"];

# For each setting, its good values and then its bad ones.
def settings: {
  gpus: [[0, 1, 8, 16, 96], [9]],
  gpu: [[null, "A100", "NVIDIA H100 80GB HBM3", "MI300X", "other"], []],
  image: [["a", "example.com:5000/a/b:1.0"], ["A b", ""]],
  command: [[null, ["torchrun", "x.py"], hazards], []],
  env: [[null, (hazards | to_entries | map({key: "V\(.key)", value}) | from_entries), {"a.b-c": "1"}], [{"A=B": "1"}, {"": "1"}]],
  resources: [[null, {cpu: 0.5}, {cpu: "500m", memory: "1.5Gi"}, {memory: "1e9", "rdma/hca": 1}, {memory: "1G", "hugepages-2Mi": "4Mi"}],
    [{memory: "1K"}, {cpu: -1}, {disk: "1Gi"}, {"rdma/hca": 0.5}, {"hugepages-2Mi": "4Mi"}, {cpu: "nan"}]],
  volumes: [[null, [{claim_name: "a", mount_path: "/a"}, {claim_name: "a", mount_path: "/b", sub_path: "b"}],
      [{host_path: "/h", type: "Directory", mount_path: "/dev/shm"}], [{nfs: "s:/x", mount_path: "/n", read_only: true}, {config_map: "m", mount_path: "/m"}]],
    [[{mount_path: "/a"}], [{claim_name: "a", mount_path: "/a", sub_path: "../b"}], [{nfs: "s", mount_path: "/n"}], [{host_path: "/a/../b", mount_path: "/h"}]]],
  tolerations: [[null, [{operator: "Exists"}], [{key: "a/b", value: "010", effect: "NoExecute", tolerationSeconds: 5}]],
    [[{value: "x"}], [{key: "a", tolerationSeconds: 5}], [{key: "a", value: true}], [{key: "a", efect: "NoSchedule"}]]],
  node_selector: [[null, {}, {"a.b/c": "on", d: ""}], [{"a b": "c"}, {a: "b/c"}]],
  affinity: ([[{key: "a", operator: "In", values: ["1"]}, {key: "a", operator: "Exists"}], [{key: "a", operator: "In"}, {key: "a", operator: "Gt", values: [1]}]]
    | map(map({nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [.]}]}}})) | .[0] += [null]),
  secrets: [[null, null, ["a.b"]], [["A"]]],
  queue: [[null, "q", "010"], ["a b"]],
  priority_class: [[null, null, "high"], ["High"]],
  service_account: [[null, "runner"], ["a_b"]],
  image_pull_secrets: [[null, ["pull"]], [["-"]]]
};

range(1; $count + 1) as $number
| reduce (settings | to_entries[]) as $setting ({seed: ($number * 7919 | next | next)};
    .seed |= next
    | $setting.value as [$good, $bad]
    | (if .seed % 25 == 0 and $bad != [] then $bad else $good end) as $values
    | .cluster[$setting.key] = $values[(.seed / 25 | floor) % ($values | length)])
| {name: ("j\($number)" + ["", "", "", "-a", "-" + "a" * 43, "-" + "a" * 50, "-" + "a" * 56, ".b"][.seed % 8]), cluster}
