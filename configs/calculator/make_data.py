"""Writes train.jsonl and test.jsonl, which hold word problems that take one calculation."""

import json
import random
from pathlib import Path

THINGS = ["pens", "apples", "books", "coins", "stamps", "cards", "nails", "shells"]
QUESTIONS = {
    "+": [
        "A shop has {a} {things} and gets {b} more. How many does it have now?",
        "One crate has {a} {things} and another has {b}. How many are there together?",
    ],
    "-": [
        "A shop has {a} {things} and sells {b}. How many are left?",
        "Of {a} {things}, {b} are lost. How many remain?",
    ],
    "*": [
        "A box holds {a} {things}. How many are in {b} boxes?",
        "There are {a} bags with {b} {things} each. How many {things} is that?",
    ],
    "/": [
        "{a} {things} are shared equally by {b} people. How many does each get?",
        "{a} {things} are packed in boxes of {b}. How many boxes are filled?",
    ],
}

generator = random.Random(0)
rows = {}
while len(rows) < 500:
    x, y = generator.randint(101, 999), generator.randint(11, 99)
    sign = generator.choice(list(QUESTIONS))
    a, answer = {"+": (x, x + y), "-": (x, x - y), "*": (x, x * y), "/": (x * y, x)}[sign]
    question = generator.choice(QUESTIONS[sign]).format(a=a, b=y, things=generator.choice(THINGS))
    rows[x, y] = {"question": question, "answer": answer}
lines = [json.dumps(row) + "\n" for row in rows.values()]
Path(__file__).with_name("train.jsonl").write_text("".join(lines[:400]))
Path(__file__).with_name("test.jsonl").write_text("".join(lines[400:]))
