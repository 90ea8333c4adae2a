"""Model-written, model-labelled replies of the kinds that break JSON extraction: (name, reply, schema, outcome)."""

import json

from shunter.failures import Category

CUT, INVALID, EMPTY = Category.TRUNCATED_OUTPUT, Category.INVALID_OUTPUT, Category.EMPTY_OUTPUT

REVIEW = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}, "note": {"type": "string"}},
    "required": ["ok", "note"],
}
LAX = {"type": "object", "properties": {"ok": {"type": "boolean"}, "note": {"type": "string"}}}
TREE = {"type": "object", "properties": {"name": {"type": "string"}, "kids": {"type": "array"}}, "required": ["name"]}
MESSAGE = {"type": "object", "properties": {"message": {"type": "string"}}, "required": ["message"]}
OBJECT = {"type": "object"}
NUMBERS = {"type": "array", "items": {"type": "integer"}}
NAMES = {"type": "array", "items": {"type": "string"}}
ROWS = {"type": "array", "items": REVIEW}

GOOD, BAD = {"ok": True, "note": "builds"}, {"ok": False, "note": "lint fails"}
G, B = json.dumps(GOOD), json.dumps(BAD)


def fenced(body, language="json"):
    return f"```{language}\n{body}\n```"


def noted(note):
    return {"ok": True, "note": note}


REPLIES = [
    ("padded", f"\n\n  {G}  \n", REVIEW, GOOD),
    ("bracketed banner", f"[WARN] Skipping unreadable directory\n[dotenv@17.2] injecting env (0)\n{G}", REVIEW, GOOD),
    ("banner with an object", f"MCP server failed: {{ code: 'ENOENT', errno: -2 }}\n{G}", REVIEW, GOOD),
    ("log line after", f'{G}\n{{"event":"done","ms":412}}', REVIEW, GOOD),
    ("log line after, lax schema", f'{G}\n{{"event":"done","ms":412}}', LAX, GOOD),
    ("timestamp before an array", "[2026-03-01 10:00:00] starting\n[3, 5]", NUMBERS, [3, 5]),
    ("same line", f"Sure! {G} Hope that helps.", REVIEW, GOOD),
    ("requested format", f"Here it is in the requested format: {G} Anything else?", REVIEW, GOOD),
    ("polite would", f"I would say the result is {G}, given the logs.", REVIEW, GOOD),
    ("inline code", f"The verdict is `{G}`.", REVIEW, GOOD),
    ("bold label", f"**Answer:** {G}", REVIEW, GOOD),
    ("template after", f"{G}\n\nThe template uses {{{{ user.name }}}} and ${{HOME}}.", REVIEW, GOOD),
    ("set notation", f"The states are {{a, b}} and the range is [0, 1).\n{G}", REVIEW, GOOD),
    ("css", f"I changed .nav {{ color: red; }} to blue.\n{G}", REVIEW, GOOD),
    ("stray open brace", f"Line 3 was missing a {{ so I added it.\n{G}", REVIEW, GOOD),
    ("stray open brace after", f"{G}\nThe {{ on line 3 was never closed.", REVIEW, GOOD),
    ("stray brace ends a line", f"The block starts at if (x) {{\n{G}", REVIEW, GOOD),
    ("stray bracket", f"The index was written a[i instead of a[i].\n{G}", REVIEW, GOOD),
    ("quoted brace", f'The parser wanted "{{" but got "[".\n{G}', REVIEW, GOOD),
    ("smiley", f"That was hard :-[ but it's done.\n{G}", REVIEW, GOOD),
    ("unclosed start in prose", f'The file began with {{"ok": and stopped there.\n\n{G}', REVIEW, GOOD),
    ("footnotes", f"{G}\n\n[1] https://example.com/a\n[2]: https://example.com/b", REVIEW, GOOD),
    ("citation before an inline array", "As the guide says [2], the lines are [4, 9].", NUMBERS, [4, 9]),
    ("citation and a bare array", "See [1] and [2].\n[10, 20]", NUMBERS, [10, 20]),
    ("sources after an array", "[10, 20]\n\nSources: [1]", NUMBERS, [10, 20]),
    ("only a citation", "I could not open the file, see [1].", NUMBERS, INVALID),
    ("link", 'Per [the docs](https://example.com):\n["a"]', NAMES, ["a"]),
    ("four backticks", f"````json\n{G}\n````", REVIEW, GOOD),
    ("one-line fence", f"```json {G} ```", REVIEW, GOOD),
    ("tight fence", f"Result:```json{G}```", REVIEW, GOOD),
    ("indented fence", f"1. Result:\n   ```json\n   {G}\n   ```", REVIEW, GOOD),
    ("javascript fence", fenced(G, "javascript"), REVIEW, GOOD),
    ("crlf fence", f"Done.\r\n```json\r\n{G}\r\n```\r\n", REVIEW, GOOD),
    ("block quote", f"> {G}", REVIEW, GOOD),
    ("answer tags", f"<answer>{G}</answer>", REVIEW, GOOD),
    ("fence in a string", fenced(json.dumps(noted("```py\nx = {}\n```"))), REVIEW, noted("```py\nx = {}\n```")),
    ("raw fence in a string", fenced('{"ok": true, "note": "a\n```\nb\n```"}'), REVIEW, noted("a\n```\nb\n```")),
    ("backslash ends a string", json.dumps(noted("C:\\{x}\\")), REVIEW, noted("C:\\{x}\\")),
    ("config block first", "I set:\n" + fenced('{"strict": true}') + "\nSo:\n" + fenced(G), REVIEW, GOOD),
    ("config block after", fenced(G) + "\nYour tsconfig needs:\n" + fenced('{"strict": true}'), REVIEW, GOOD),
    ("diff after", fenced(B) + "\nFix:\n" + fenced(f"- {B}\n+ {G}", "diff"), REVIEW, BAD),
    ("test after", fenced(B) + "\n" + fenced(f"assert run() == {G}", "python"), REVIEW, BAD),
    ("only a program", "I can't run it. The stub is:\n" + fenced(f"return {G}", "python"), REVIEW, INVALID),
    ("example block, then real", f"Example:\n{fenced(G)}\n\nMine:\n{fenced(B)}", REVIEW, BAD),
    ("real, then example block", f"{fenced(B)}\nA passing run would look like:\n{fenced(G)}", REVIEW, BAD),
    ("real, then hypothetical", f"{B}\nOnce lint is fixed this becomes {G}.", REVIEW, BAD),
    ("corrected", f"{fenced(G)}\nWait, I missed the lint step. Corrected:\n{fenced(B)}", REVIEW, BAD),
    ("corrected inline", f"{G}\nOn reflection my final answer is {B}.", REVIEW, BAD),
    ("corrected wrongly", f'{G}\nCorrection:\n{{"ok": "no", "note": "lint"}}', REVIEW, INVALID),
    ("two answers", f"{G}\n{B}", REVIEW, INVALID),
    ("two options", f"Either {G} or {B}.", REVIEW, INVALID),
    ("said twice", f"{G}\n\n{fenced(G)}", REVIEW, GOOD),
    ("only the format", 'You want {"ok": true, "note": "..."} but I have no access.', REVIEW, INVALID),
    ("only the schema", json.dumps(LAX), LAX, INVALID),
    ("answer inside the schema", json.dumps({"type": "object", "properties": GOOD}), LAX, INVALID),
    ("schema after", f"{G}\nThis follows the schema:\n{fenced(json.dumps(LAX))}", LAX, GOOD),
    ("thinking", f"<thinking>\n{fenced(G)}\nNo.\n</thinking>\n\n{fenced(B)}", REVIEW, BAD),
    ("thinking with no opening tag", f"Perhaps {G}\n</think>\n{B}", REVIEW, BAD),
    ("thinking only", f"<think>{G}</think>", REVIEW, INVALID),
    ("thinking cut off", f"<think>\nPerhaps {G} but let me", REVIEW, CUT),
    ("think tag in prose", f"The <think> tag is now stripped.\n{G}", REVIEW, GOOD),
    ("mark before a fence", "\ufeff" + fenced(G), REVIEW, GOOD),
    ("spinner", f"\x1b[?25l\x1b[2K\x1b[1G⠋ Working\r\x1b[2K\x1b]0;agent\x07{G}\x1b[?25h", REVIEW, GOOD),
    ("escaped colour code", json.dumps(noted("\x1b[31mred")), REVIEW, noted("\x1b[31mred")),
    ("array amid prose", f"Found two: [{G}, {B}] in all.", ROWS, [GOOD, BAD]),
    ("labelled empty array", "No problems: []", ROWS, []),
    ("array wrapped in an object", f'{{"rows": [{G}]}}', ROWS, INVALID),
    ("object wrapped in an array", f"[{G}]", REVIEW, INVALID),
    ("trailing commas", '```json\n[\n  {"ok": true, "note": "builds",},\n]\n```', ROWS, [GOOD]),
    ("double comma", "[1,,2]", NUMBERS, INVALID),
    ("block comment", '{/* it\'s "fine" } */ "ok": true, "note": "/* kept */"}', REVIEW, noted("/* kept */")),
    ("comment after a last comma", '{"ok": true, "note": "builds", // twice\n}', REVIEW, GOOD),
    ("comment that says more", '{"ok": true, // no more failures\n"note": "builds"}', REVIEW, GOOD),
    ("elided items", "[1, 2, // ... 40 more\n]", NUMBERS, INVALID),
    ("ellipsis", '{"name": "a", "kids": [{"name": "b"}, ...]}', TREE, INVALID),
    ("raw tab", '{"ok": true, "note": "a\tb"}', REVIEW, noted("a\tb")),
    ("unescaped quotes", '{"ok": true, "note": "the "main" branch"}', REVIEW, INVALID),
    ("bad escape", r'{"ok": true, "note": "C:\new\dir"}', REVIEW, INVALID),
    ("python outside", "{'name': 'a', 'kids': [{\"name\": \"b\"}]}", TREE, INVALID),
    ("missing comma", '{"name": "a" "kids": [{"name": "b"}]}', TREE, INVALID),
    ("closed too soon", '{"name": "a"}, "kids": []}', TREE, INVALID),
    ("head lost", 'ids": [{"name": "b"}, {"name": "c"}]}', TREE, INVALID),
    ("not a number", '{"score": NaN}', OBJECT, INVALID),
    ("too large a number", '{"score": 1e999}', OBJECT, INVALID),
    ("duplicate key", '{"ok": true, "note": "a", "ok": false}', REVIEW, INVALID),
    ("lone surrogate", r'{"ok": true, "note": "\ud83d"}', REVIEW, INVALID),
    ("surrogate pair", r'{"ok": true, "note": "\ud83d\ude00"}', REVIEW, noted("😀")),
    ("encoded twice in a fence", fenced(json.dumps(G)), REVIEW, GOOD),
    ("encoded twice with a fence inside", json.dumps(fenced(G)), REVIEW, GOOD),
    ("encoded twice, cut off", json.dumps(G)[:-9], REVIEW, CUT),
    ("cut at the last brace", G[:-1], REVIEW, CUT),
    ("cut in a literal", '{"note": "a", "ok": fal', REVIEW, CUT),
    ("cut inside a closed fence", fenced('{"name": "a", "kids": [{"name": "b"}'), TREE, CUT),
    ("cut with a notice", '{"name": "a", "kids": [{"name": "b"},\n[output truncated]', TREE, CUT),
    ("cut after a draft block", f'{fenced(G)}\nActually:\n```json\n{{"ok": fa', REVIEW, CUT),
    ("cut before the second block", f"Draft:\n{fenced(G)}\nFinal:\n```json\n", REVIEW, CUT),
    ("cut in prose after a draft", f"Draft:\n{fenced(G)}\nBut that ignores lint, so let me", REVIEW, INVALID),
    ("started again", f'{{"ok": true, "no\n\nSorry, here it is again:\n{B}', REVIEW, BAD),
    ("refusal with braces", "I won't fill in {ok, note} for this.", REVIEW, INVALID),
    ("refusal with an empty object", "load() returned {} so I cannot tell.", LAX, INVALID),
    ("check boxes", "- [x] Read\n- [ ]", NAMES, INVALID),
    ("error envelope", '{"error": {"message": "Quota exceeded", "code": 429}}', MESSAGE, INVALID),
    ("error in prose", 'Request failed with status 500: {"message": "Internal error"}', MESSAGE, INVALID),
    ("html", "<html><body><h1>502 Bad Gateway</h1></body></html>", REVIEW, INVALID),
    ("wrong type", '{"ok": "true", "note": "builds"}', REVIEW, INVALID),
    ("wrapped", f'{{"result": {G}}}', REVIEW, INVALID),
    ("null", "null", REVIEW, INVALID),
    ("number", "42", {"type": "integer"}, 42),
    ("labelled number", "I counted 3 files.\nAnswer: 42", {"type": "integer"}, 42),
    ("number in a sentence", "There are 3 or 4.", {"type": "integer"}, INVALID),
    ("fenced boolean", "Checked.\n" + fenced("false"), {"type": "boolean"}, False),
    ("choice", '"pass"', {"enum": ["pass", "fail"]}, "pass"),
    ("string cut off", '"all tests pa', {"type": "string"}, CUT),
    ("quoted output, then mine", f"The API gave:\n{fenced(G)}\nwhich is stale. My review:\n{fenced(B)}", REVIEW, BAD),
    ("format block first", "Format:\n" + fenced('{"ok": true | false}') + "\n\n" + fenced(B), REVIEW, BAD),
    ("placeholder block first", fenced(json.dumps(noted("..."))) + "\nFilled in:\n" + fenced(B), REVIEW, BAD),
    ("only an example", f"I can't do that. An example of the output is {G}.", REVIEW, INVALID),
    ("labelled error", 'Error: {"message": "rate limited"}', MESSAGE, INVALID),
    ("taken back", f"{G}\nWait, that is wrong. It would be {B} instead.", REVIEW, INVALID),
    ("prose cut off after the answer", f"{G}\n\nIt passes because the build was", REVIEW, GOOD),
    ("cut inside a wrapper", f'{{"reviews": [{G}, {B}', REVIEW, CUT),
    ("another language", f"Voici le résultat :\n{G}\nMerci.", REVIEW, GOOD),
    ("blank", " \r\n\t", REVIEW, EMPTY),
]
