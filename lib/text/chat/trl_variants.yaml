# The variants of TRL 1.20, each named as its file NAME_training.jinja is. `of` has the XXH3 of each
# template that it stands for, without a last line break; tests/peers/published_templates.py prints
# those that are missing.
#
# Unless a row says otherwise, each answer is written as if it were the last, and its marks run from
# the generation prompt through the end token and a line break.
#   keeps_history              earlier answers stay as the template writes them, and its own marks' ends
#   keeps_thoughts             so does a think block in an answer's content, which it would cut off
#   opening                    a pattern for an answer's header and all after it that is not marked
#   opening_without_thinking   the same, where the generation prompt ends a think block
#   closing                    is also marked, after the end token
#   last_end                   replaces the end token of the last answer
cohere: {of: [62507bcd2e3bf746]}
cohere2: {of: [70030d47d420498e]}
deepseek_r1_distill:
  of: [55b25ceb4910aa64]
  keeps_thoughts: true
  opening: '<｜Assistant｜>(<think>\n)?'
deepseek_r1_distill_v2: {of: [759e4eeeb1ec9b77], keeps_thoughts: true}
deepseekv3: {of: [56a138c31521e7c8], keeps_thoughts: true, opening: '<｜Assistant｜>(<think>\n)?'}
deepseekv3_v2: {of: [58cd1105c674f0cc], keeps_thoughts: true}
deepseekv3_v3: {of: [6878d9ac13b3ef51]}
deepseekv3_v4: {of: [9aeb415ffad02d34]}
deepseekv3_v5: {of: [ab9a527abb097f43], keeps_thoughts: true}
deepseekv3_v6: {of: [c82a573ea4abbd4e], keeps_thoughts: true}
deepseekv4_1_flash:
  of: [87a0c479da74f8d4]
  keeps_history: true
  opening: '<｜Assistant｜>(</?think>)?'
deepseekv4_1_flash_1017:
  of: [2faafb64969e79a3]
  keeps_history: true
  opening: '<｜Assistant｜>(</?think>)?'
diffusion_gemma: {of: [6ebfc3d340d692c5], keeps_history: true}
gemma: {of: [2c2e86beabccd2a4]}
gemma3: {of: [d9c620dcaf86f38d]}
gemma4: {of: [357398fa3aa9e46e]}
gemma4_v10: {of: [ee1d2baa49816bb7], keeps_history: true}
gemma4_v3: {of: [55ccad5c870013a6]}
gemma4_v4: {of: [b67097de3f402358]}
gemma4_v5: {of: [6b025fb2ff9052d9], keeps_history: true}
gemma4_v7: {of: [93b99ad534cd7af0]}
gemma4_v8: {of: [a8323b0f6e6a24a5]}
gemma4_v9: {of: [4877e3d855886569]}
glm4_7:
  of: [9908ff553a4cc3df]
  keeps_history: true
  opening: &glm '<\|assistant\|>(<think>)?'
  opening_without_thinking: &glm_not '<\|assistant\|>(\n?<think>(?s:.*?)</think>|</think>)?'
glm4moe:
  of: [a59a37db2b6d44d1]
  keeps_history: true
  opening: '<\|assistant\|>'
  opening_without_thinking: *glm_not
glm5:
  of: [9809edbfa235c2a8]
  keeps_history: true
  opening: *glm
  opening_without_thinking: *glm_not
glm5_1:
  of: [84b32ecff5b8e311]
  keeps_history: true
  opening: *glm
  opening_without_thinking: *glm_not
glm5_2:
  of: [f828d92ba7541971]
  keeps_history: true
  opening: *glm
  opening_without_thinking: *glm_not
glm5_3: {of: [f81bebaf95473666], opening: *glm, opening_without_thinking: *glm_not}
glm5_3_flash: {of: [cabbee745e7189fa], opening: *glm, opening_without_thinking: *glm_not}
glm5_3_flash_v2: {of: [09e3074e7ecb4a59], opening: *glm, opening_without_thinking: *glm_not}
glm5_3_flash_v3: {of: [07a2df9295945cdc], opening: *glm, opening_without_thinking: *glm_not}
glm5_3_v2: {of: [405e56b20418a67e], opening: *glm, opening_without_thinking: *glm_not}
gptoss: {of: [b619f5c43a935065], keeps_history: true}
idefics2: {of: [c6b3cdb9f7ab24ff]}
idefics3: {of: [462f2b9bdcaf396a]}
inkling: {of: [c8004cd3cd3dd2e8], closing: '<|content_model_end_sampling|>'}
laguna:
  of: [e50a49b335ce59fc]
  keeps_history: true
  opening: '<assistant>\n(<think>)?'
  opening_without_thinking: '<assistant>\n((<think>(?s:.*?))?</think>)?'
laguna_v2:
  of: [a93d1dda63bab131]
  keeps_history: true
  opening: '<assistant>\n(<think>)?'
  opening_without_thinking: '<assistant>\n((<think>(?s:.*?))?</think>)?'
laguna_v3:
  of: [741d25156e7a63c5]
  keeps_history: true
  opening: '<assistant>(<think>)?'
  opening_without_thinking: '<assistant>((<think>(?s:.*?))?</think>)?'
laguna_v4:
  of: [3512179104d0d809]
  keeps_history: true
  opening: '<assistant>(<think>)?'
  opening_without_thinking: '<assistant>((<think>(?s:.*?))?</think>)?'
lfm2: {of: [9a759f31d2cc23b5]}
lfm2_v2: {of: [a87b606351ee7919]}
lfm2_v3: {of: [e1dd543b35f12a7b]}
llama3: {of: [9799ad6e2dea0594]}
llama3_1: {of: [6ca7779b7730196a]}
llama3_1_v2: {of: [b97891b7adc1beb8]}
llama3_2: {of: [c3d57e38f5ff0756]}
llava_next: {of: [e0e4ebff14316be1], opening: '\[/INST\]'}
mistral: {of: [f89cfc57f651ff3d], opening: '\[/INST\]'}
mistral_large_4: {of: [d51bd64d85f99832]}
mistral_medium_3_5: {of: [7e5c591fbf7d1566]}
mistral_v3: {of: [a5d004210ebce758]}
muse_glimmer: {of: [92bba475d04d37f6]}
muse_glimmer_v2: {of: [45bf3ebd662f777f]}
muse_spark:
  of: [c322ee8e55f528cc, 17cb0b322d57c471]
  keeps_history: true
  opening: '<\|start\|>assistant'
muse_spark_v3: {of: [ba509e5e165ffb6e]}
nemotron_3_5_lightning:
  of: [c87f8761e06a21d0]
  keeps_history: true
  opening: &nemotron '<\|im_start\|>assistant\n(<think>\n)?'
  opening_without_thinking: '<\|im_start\|>assistant\n(<think></think>)?'
nemotron_3_nano:
  of: [f44bce180f7f274d]
  keeps_history: true
  opening: *nemotron
  opening_without_thinking: '<\|im_start\|>assistant\n(<think></think>)?'
nemotron_3_super:
  of: [450ca704f00e546f]
  keeps_history: true
  opening: *nemotron
  opening_without_thinking: '<\|im_start\|>assistant\n(<think></think>)?'
nemotron_3_ultra:
  of: [dd23cf4bd0fdd75a]
  keeps_history: true
  opening: *nemotron
  opening_without_thinking: '<\|im_start\|>assistant\n(<think></think>)?'
olmo3_instruct: {of: [08ceae8a44e6f8cc], last_end: "<|im_end|>\n"}
olmo3_instruct_v2: {of: [322ecaa7334590a4], last_end: "<|im_end|>\n"}
olmo3_instruct_v3: {of: [9b863c6019e6e058], last_end: "<|im_end|>\n"}
olmo3_think: {of: [348fc501c7de4341]}
olmo3_think_v2: {of: [669cd0815c0cdb6e]}
olmo3_think_v3: {of: [7e05a46ab3265b79]}
phi3: {of: [82fc89c04c54ba66]}
phi3_5: {of: [cd8aff863abd4554]}
phi4: {of: [70325d9540e2904f]}
phi4_mini: {of: [1c0680782a7c9316]}
phi4_mini_reasoning: {of: [1f2a6bc14198687d]}
qwen2: {of: [d5d943bd0bd9082f]}
qwen2_5: {of: [2469c9508f79506e]}
qwen2_5_base: {of: [c31e98db8c19d1d3]}
qwen2_5_v2: {of: [ef2b96adf9b87224]}
qwen2_5_vl: {of: [d63c0ab8ac046a45]}
qwen2_base: {of: [20f20c2b5139eaee]}
qwen3:
  of: [c9e0155c80737cf2]
  opening: &chatml '<\|im_start\|>assistant\n'
  opening_without_thinking: &thinks_not '<\|im_start\|>assistant\n(<think>(?s:.*?)</think>\n*)?'
qwen3_5_nothink:
  of: [ea7113e61d9a8bcf]
  opening: &thinks '<\|im_start\|>assistant\n(<think>\n\n?)?'
  opening_without_thinking: *thinks_not
qwen3_5_think: {of: [0ed0a1d8b9d7e0be], opening: *thinks, opening_without_thinking: *thinks_not}
qwen3_6:
  of: [579b2c2e5ecdae85, 662433d68c296f1d]
  opening: *thinks
  opening_without_thinking: *thinks_not
qwen3_8:
  of: [b488fed7dae5f0ed, 910a5108042f4b0a]
  opening: *thinks
  opening_without_thinking: *thinks_not
qwen3_coder: {of: [5aad579c0c2b999f]}
qwen3_coder_next: {of: [33e71205b7181c6e]}
qwen3_coder_v2: {of: [40f48cea39f88d70]}
qwen3_instruct_2507: {of: [8fb5d937b1e8f5d0]}
qwen3_instruct_2507_v2:
  of: [0851ab9cd45ab48a]
  opening: *chatml
  opening_without_thinking: *thinks_not
qwen3_thinking_2507:
  of: [bdee364f122d2352]
  opening: *thinks
  opening_without_thinking: *thinks_not
qwen3_v2: {of: [0283f874ff58d644], opening: *chatml, opening_without_thinking: *thinks_not}
qwen3_vl: {of: [a6c9c2c4e7ca9522]}
smollm2: {of: [99ab995e9629dacd]}
smolvlm: {of: [2bcef3090f0b2cbe]}
smolvlm_v2: {of: [efa6fc7491d0a0cc]}
