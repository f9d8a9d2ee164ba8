"""An agent with a calculator. It is ordinary code for the `openai` package."""

import operator
import re

from openai import AsyncOpenAI

CALCULATION = re.compile(r"(\d{1,9}) *([-+*/]) *([1-9]\d{0,8})")
OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv}
EXAMPLE = [
    {"role": "system", "content": "Write a calculation with + - * or /. Then give its result."},
    {"role": "user", "content": "A tray holds 12 eggs. How many eggs are on 30 trays?"},
    {"role": "assistant", "content": "12 * 30"},
    {"role": "user", "content": "Calculator: 360"},
    {"role": "assistant", "content": "360"},
]


async def solve(question: str, answer: int, base_url: str, api_key: str) -> float:
    messages = [*EXAMPLE, {"role": "user", "content": question}]
    async with AsyncOpenAI(base_url=base_url, api_key=api_key) as client:
        for _ in range(2):
            reply = await client.chat.completions.create(model="any", messages=messages)
            said = reply.choices[0].message.content
            if not (found := CALCULATION.search(said)):
                break
            result = OPERATIONS[found[2]](int(found[1]), int(found[3]))
            messages.append({"role": "assistant", "content": said})
            messages.append({"role": "user", "content": f"Calculator: {result}"})
    return float(said.strip(" .") == str(answer))
