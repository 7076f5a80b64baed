"""Tools for templates that know none, in the Hermes form that most models have seen."""

import json
from collections.abc import Sequence
from dataclasses import replace

from koboldish.chat.conversation import Message, Tool

# Goes before a template's own source and turns calls and results into ordinary messages. From what
# this prints, llama.cpp derives the grammar and the parser as it does for any other template.
CALLS_AS_TEXT = r"""
{%- set plain = namespace(messages=[], text='') -%}
{%- for message in messages -%}
  {%- if message.tool_calls -%}
    {%- set plain.text = message.content or '' -%}
    {%- for call in message.tool_calls -%}
      {%- set plain.text = plain.text + ('\n' if plain.text else '') + '<tool_call>\n{"name": "'
            + call.function.name + '", "arguments": ' + (call.function.arguments | tojson)
            + '}\n</tool_call>' -%}
    {%- endfor -%}
    {%- set plain.messages = plain.messages + [{'role': 'assistant', 'content': plain.text}] -%}
  {%- elif message.role == 'tool' or (message.role == 'user' and not loop.first
        and messages[loop.index0 - 1].role == 'tool') -%}
    {%- set plain.text = message.content if message.role == 'user'
          else '<tool_response>\n' + message.content + '\n</tool_response>' -%}
    {%- if plain.messages and plain.messages[-1].role == 'user' -%}
      {%- set plain.text = plain.messages[-1].content + '\n' + plain.text -%}
      {%- set plain.messages = plain.messages[:-1] -%}
    {%- endif -%}
    {%- set plain.messages = plain.messages + [{'role': 'user', 'content': plain.text}] -%}
  {%- else -%}
    {%- set plain.messages = plain.messages + [message] -%}
  {%- endif -%}
{%- endfor -%}
{%- set messages = plain.messages -%}
""".strip()

_HOW_TO_CALL = """To call one, write:
<tool_call>
{"name": "its name", "arguments": {"parameter": "value"}}
</tool_call>"""


def with_tool_guide(
    messages: Sequence[Message], tools: Sequence[Tool], *, show_format: bool
) -> list[Message]:
    """`messages`, with the tools described at the end of the first system message."""
    lines = ["You can call these functions:"]
    lines += (json.dumps(vars(tool), ensure_ascii=False) for tool in tools)
    guide = "\n".join([*lines, _HOW_TO_CALL] if show_format else lines)
    first, *rest = messages
    if first.role != "system":
        return [Message("system", guide), *messages]
    return [replace(first, content=f"{first.content}\n\n{guide}"), *rest]
