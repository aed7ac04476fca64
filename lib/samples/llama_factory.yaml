# The templates that LLaMA-Factory 0.9.5 knows by name.
#
# Each role has a list of texts that are tokenised apart, in which @ is the turn's content, and BOS
# and EOS are those tokens. `start` comes before all. With `folds_system`, the system's text starts
# the first question. `end` replaces the tokenizer's EOS, and `specials` are added to it.
templates:
  empty: {assistant: ['@']}
  default:
    system: ['System: @', EOS, "\n"]
    user: ['Human: @', EOS, "\nAssistant:"]
    assistant: ['@', EOS, "\n"]
  alpaca:
    user: ["### Instruction:\n@\n\n### Response:\n"]
    assistant: ['@', EOS, "\n\n"]
    default_system: "Below is an instruction that describes a task. Write a response that appropriately completes the request.\n\n"
  chatml: &chatml
    system: ["<|im_start|>system\n@<|im_end|>\n"]
    user: ["<|im_start|>user\n@<|im_end|>\n<|im_start|>assistant\n"]
    assistant: ["@<|im_end|>\n"]
    observation: ["<|im_start|>tool\n@<|im_end|>\n<|im_start|>assistant\n"]
    end: <|im_end|>
    specials: [<|im_start|>]
  qwen3_nothink: &qwen
    <<: *chatml
    observation: ["<|im_start|>user\n<tool_response>\n@\n</tool_response><|im_end|>\n<|im_start|>assistant\n"]
    specials: []
    tools: qwen
  qwen: {<<: *qwen, default_system: 'You are Qwen, created by Alibaba Cloud. You are a helpful assistant.'}
  qwen2_vl: {<<: *qwen, default_system: You are a helpful assistant.}
  qwen3: {<<: *qwen, thinks: true}
  qwen3_vl: {<<: *qwen, thinks: true}
  qwen3_vl_nothink: *qwen
  moss_vl: *qwen  # From after 0.9.5.
  qwen3_5: {<<: *qwen, tools: qwen3_5, thinks: true}
  qwen3_5_nothink: {<<: *qwen, tools: qwen3_5}
  llama2:
    system: ["<<SYS>>\n@\n<</SYS>>\n\n"]
    user: [BOS, '[INST] @ [/INST]']
    folds_system: true
  llama3:
    start: [BOS]
    system: ["<|start_header_id|>system<|end_header_id|>\n\n@<|eot_id|>"]
    user: ["<|start_header_id|>user<|end_header_id|>\n\n@<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n"]
    assistant: ['@<|eot_id|>']
    observation: ["<|start_header_id|>ipython<|end_header_id|>\n\n@<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n"]
    end: <|eot_id|>
    specials: [<|eom_id|>]
    tools: llama3
    document_end: <|end_of_text|>
  llama4:
    start: [BOS]
    system: ["<|header_start|>system<|header_end|>\n\n@<|eot|>"]
    user: ["<|header_start|>user<|header_end|>\n\n@<|eot|><|header_start|>assistant<|header_end|>\n\n"]
    assistant: ['@<|eot|>']
    observation: ["<|header_start|>ipython<|header_end|>\n\n@<|eot|><|header_start|>assistant<|header_end|>\n\n"]
    end: <|eot|>
    specials: [<|eom|>]
    tools: llama3
  deepseek: {start: [BOS], system: ["@\n\n"], user: ["User: @\n\nAssistant:"]}
  deepseek3: &deepseek {start: [BOS], user: [<｜User｜>@<｜Assistant｜>]}
  deepseekr1: {<<: *deepseek, thinks: true}
  gemma: &gemma
    start: [BOS]
    system: ["@\n\n"]
    user: ["<start_of_turn>user\n@<end_of_turn>\n<start_of_turn>model\n"]
    assistant: ["@<end_of_turn>\n"]
    observation: ["<start_of_turn>tool\n@<end_of_turn>\n<start_of_turn>model\n"]
    end: <end_of_turn>
    folds_system: true
  gemma3: *gemma
  mistral:
    start: [BOS]
    system: ["@\n\n"]
    user: ['[INST] @[/INST]']
    assistant: [' @', EOS]
    function: ['[TOOL_CALLS] @', EOS]
    observation: ['[TOOL_RESULTS] {"content": @}[/TOOL_RESULTS]']
    tools: mistral
    folds_system: true
  phi:
    system: ["<|system|>\n@<|end|>\n"]
    user: ["<|user|>\n@<|end|>\n<|assistant|>\n"]
    assistant: ["@<|end|>\n"]
    end: <|end|>
  phi4:
    system: [<|im_start|>system<|im_sep|>@<|im_end|>]
    user: [<|im_start|>user<|im_sep|>@<|im_end|><|im_start|>assistant<|im_sep|>]
    assistant: ['@<|im_end|>']
    end: <|im_end|>

# How the list of `tools` is described after the system's text, and how `calls` are written. In Jinja.
tool_formats:
  default:
    tools: |-
      {%- set all = namespace(names=[]) %}
      {{- 'You have access to the following tools:\n' }}
      {%- for entry in tools %}
        {%- set tool = entry.function if entry.type == 'function' else entry %}
        {%- set all.names = all.names + [tool.name] %}
        {{- '> Tool Name: ' ~ tool.name ~ '\nTool Description: ' ~ tool.description ~ '\nTool Args:\n' }}
        {%- for name, about in tool.parameters.properties.items() %}
          {{- '  - ' ~ name ~ ' (' ~ about.type ~ (', required' if name in tool.parameters.get('required', [])) ~ '): ' ~ about.description }}
          {{- ', should be one of [' ~ about.enum | join(', ') ~ ']' if about.enum }}
          {{- (', where each item should be ' ~ about['items'].type if about.get('items')) ~ '\n' }}
        {%- endfor %}
        {{- '\n' }}
      {%- endfor %}
      {{- 'Use the following format if using a tool:\n```\nAction: tool name (one of [' ~ all.names | join(', ') ~ '])\n' }}
      {{- 'Action Input: the input to the tool, in a JSON format representing the kwargs (e.g. ```{"input": "hello world", "num_beams": 5}```)\n```\n' }}
    calls: |-
      {%- for call in calls %}{{ ('\n' if not loop.first) ~ 'Action: ' ~ call.name ~ '\nAction Input: ' ~ call.arguments | tojson }}{% endfor %}
  qwen:
    tools: |-
      {{- '\n\n# Tools\n\nYou may call one or more functions to assist with the user query.\n\n' }}
      {{- 'You are provided with function signatures within <tools></tools> XML tags:\n<tools>' }}
      {%- for tool in wrapped %}{{ '\n' ~ tool | tojson }}{% endfor %}
      {{- '\n</tools>\n\nFor each function call, return a json object with function name and arguments within <tool_call></tool_call> XML tags:\n' }}
      {{- '<tool_call>\n{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>' }}
    calls: |-
      {%- for call in calls %}{{ ('\n' if not loop.first) ~ '<tool_call>\n' ~ call | tojson ~ '\n</tool_call>' }}{% endfor %}
  qwen3_5:
    tools: |-
      {{- '\n\n# Tools\n\nYou have access to the following functions:\n\n<tools>' }}
      {%- for tool in wrapped %}{{ '\n' ~ (tool.function or tool) | tojson }}{% endfor %}
      {{- '\n</tools>\n\nIf you choose to call a function ONLY reply in the following format with NO suffix:\n\n' }}
      {{- '<tool_call>\n<function=example_function_name>\n<parameter=example_parameter_1>\nvalue_1\n</parameter>\n' }}
      {{- '<parameter=example_parameter_2>\nThis is the value for the second parameter\nthat can span\nmultiple lines\n</parameter>\n' }}
      {{- '</function>\n</tool_call>\n\n<IMPORTANT>\nReminder:\n- Function calls MUST follow the specified format: ' }}
      {{- 'an inner <function=...></function> block must be nested within <tool_call></tool_call> XML tags\n- Required parameters MUST be specified\n' }}
      {{- '- You may provide optional reasoning for your function call in natural language BEFORE the function call, but NOT after\n' }}
      {{- '- If there is no function call available, answer the question like normal with your current knowledge ' }}
      {{- 'and do not tell the user about function calls\n</IMPORTANT>' }}
    calls: |-
      {%- for call in calls %}
        {{- ('\n' if not loop.first) ~ '<tool_call>\n<function=' ~ call.name ~ '>' }}
        {%- for name, value in call.arguments.items() %}
          {{- '\n<parameter=' ~ name ~ '>\n' ~ (value if value is string else value | tojson) ~ '\n</parameter>' }}
        {%- endfor %}
        {{- '\n</function>\n</tool_call>' }}
      {%- endfor %}
  llama3:
    tools: |-
      {{- 'Cutting Knowledge Date: December 2023\nToday Date: ' ~ strftime_now('%d %b %Y') ~ '\n\n' }}
      {{- 'You have access to the following functions. To call a function, please respond with JSON for a function call. ' }}
      {{- 'Respond in the format {"name": function name, "parameters": dictionary of argument name and its value}. Do not use variables.\n\n' }}
      {%- for tool in wrapped %}{{ tool | tojson(indent=4) ~ '\n\n' }}{% endfor %}
    calls: |-
      {%- for call in calls %}
        {{- ('[' if loop.first else ', ') if loop.length > 1 }}
        {{- {'name': call.name, 'parameters': call.arguments} | tojson ~ (']' if loop.last and loop.length > 1) }}
      {%- endfor %}
  mistral:
    tools: '[AVAILABLE_TOOLS] {{ wrapped | tojson }}[/AVAILABLE_TOOLS]'
    calls: '{{ calls | tojson }}'
