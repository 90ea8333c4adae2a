"""Each format as people save it: the right jobs, or a fault with its place."""

import re
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from shunter import InvalidInput
from shunter.cli.job_files import read_jobs
from shunter.settings.limits import Limits
from shunter.submission.request import OPTIONS, JobRequest


@pytest.fixture
def read(tmp_path):
    def read(name, content=None, **limits):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        jobs = []
        for row in read_jobs(tmp_path / name, Limits(**limits)):
            try:
                if isinstance(row.job, InvalidInput):
                    raise row.job
                jobs.append(JobRequest.parse(row.job).model_dump(by_alias=True, exclude_defaults=True))
            except InvalidInput as error:
                raise InvalidInput(f"{row.noun} {row.place}: {error.message}") from None
        return jobs

    return read


TWO = [{"prompt": 'é, "a"; b', "priority": 7}, {"prompt": "c\nd"}]
CSV = 'prompt,priority\n"é, ""a""; b",7\n"c\nd",\n'
TABS = 'PROMPT\tPriority\r\n"é, ""a""; b"\t7\r\n"c\nd"\t\r\n'
ONE_A_LINE = '{"prompt": "é, \\"a\\"; b", "priority": 7}\n{"prompt": "c\\nd"}\n'
PRETTY = '{\n  "Prompt": "é, \\"a\\"; b",\n  "priority": 7\n}', '{\n  "prompt": "c\\nd"\n}'
YAML = '- prompt: é, "a"; b  # a comment\n  priority: 7\n- |-\n  c\n  d\n'


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        (".csv", CSV),
        (".CSV", "\ufeff" + CSV.replace("\n", "\r\n")),
        (".csv", CSV.replace("\n", "\r")),
        (".csv", 'sep=;\r\n Prompt ;Priority;;\r\n;;;\r\n"é, ""a""; b";7,0;;\r\n\r\n"c\nd";;;\r\n;;;\r\n'),
        (".csv", "Nightly jobs,\n,\n" + CSV),
        (".csv", 'prompt,priority\n"é, ""a""; b", 7\n\ufeffprompt,priority\n"c\nd"'),
        (".csv", f"```csv\n{CSV}```\n"),
        (".csv", ',prompt,priority\n0,"é, ""a""; b",7\n1,"c\nd",\n'),
        (".tsv", TABS.encode("utf-16")),
        (".jsonl", ONE_A_LINE),
        (".json", "[{}]".format(ONE_A_LINE.replace("}\n{", "},{"))),
        (".json", f"[\n{PRETTY[0]},\n{PRETTY[1]}\n]".encode("utf-16")),
        (".json", "\n".join(PRETTY)),
        (".json", f'{{"jobs": [{PRETTY[0]}, "c\\nd"]}}'),
        (".yaml", YAML),
        (".yml", "\ufeff# Nightly\r\njobs:\r\n" + YAML.replace("\n", "\r\n")),
        (".yaml", '---\nprompt: é, "a"; b\n<<: {priority: 7}\n---\nprompt: "c\\nd"\ntags:\n---\n'),
    ],
)
def test_the_same_jobs_however_they_were_saved_and_whatever_the_file_is_called(read, suffix, content):
    assert read(f"jobs{suffix}", content) == read("jobs.txt", content) == TWO


def test_excel_s_plain_csv_is_read_if_it_is_western_text_and_that_is_said(read, capsys):
    prompt = "Größe \u2013 it\u2019s 5 €, déjà vu, Fuß“, ação"
    assert read("jobs.csv", f"prompt\r\n{prompt}".encode("cp1252")) == [{"prompt": prompt}]
    assert "Windows-1252" in capsys.readouterr().err


def test_a_lone_column_keeps_its_commas_semicolons_and_tabs(read):
    jobs = read("jobs.csv", 'prompt\na, b; c\td\n"e, f"\nsay "hi"\n' + "x" * 500_000)
    assert [job["prompt"] for job in jobs] == ["a, b; c\td", "e, f", 'say "hi"', "x" * 500_000]


@pytest.mark.parametrize(
    ("header", "cell", "expected"),
    [
        ("Max Cost USD", "2,5", {"max_cost_usd": 2.5}),
        ("max-cost-usd", "$1,234.50", {"max_cost_usd": 1234.5}),
        ("maxCostUsd", "1.234,50", {"max_cost_usd": 1234.5}),
        ("max_cost_usd", "0,125", {"max_cost_usd": 0.125}),
        ("max_cost_usd", "1.125", {"max_cost_usd": 1.125}),
        ("max tokens", "200.000", {"max_tokens": 200_000}),
        ("max tokens", "1\u00a0200\u00a0000", {"max_tokens": 1_200_000}),
        ("timeout", "1,5h", {"timeout": 5400}),
        ("delay", "90", {"delay": 90}),
        ("deadline", "2090-01-01 06:00+01:00", {"deadline": datetime(2090, 1, 1, 5, tzinfo=UTC)}),
        ("Tag", "a, b c;d", {"tags": ("a", "b c", "d")}),
        ("tags", '["a,b"]', {"tags": ("a,b",)}),
        ("chain", "codex; claude", {"chain": ("codex", "claude")}),
        ("chain", "claude-first", {"chain": ("claude", "codex")}),
        ("model", "big, codex=small", {"model": "big", "models": {"codex": "small"}}),
        ("models", '{"codex": "small"}', {"models": {"codex": "small"}}),
        ("schema", '{"type": "object"}', {"schema": {"type": "object"}}),
        ("schema", "beside.json", {"schema": {"type": "array"}}),
        ("require changes", "TRUE", {"require_changes": True}),
        ("require changes", "no", {}),
        ("access", "Edit", {"access": "edit"}),
        ("idempotency key", "[007]", {"idempotency_key": "[007]"}),
    ],
)
def test_a_cell_is_read_as_its_flag_is(read, tmp_path, header, cell, expected):
    (tmp_path / "beside.json").write_text('{"type": "array"}')
    quoted = cell.replace('"', '""')
    assert read("jobs.csv", f'prompt;repo;{header}\np;r;"{quoted}"') == [{"prompt": "p", "repo": "r", **expected}]


def test_every_option_and_every_flag_is_a_header(read):
    for name, declared in OPTIONS.items():
        for header in (name.upper(), f"--{declared.flag.replace('_', '-')}"):
            assert read("jobs.csv", f"prompt,{header}\np,") == [{"prompt": "p"}]


def test_yaml_keeps_what_was_written_and_only_a_schema_has_json_s_types(read):
    text = """
        prompt: no
        repo: 2024-01-31
        ref: 1.10
        idempotency_key: 1:30
        tags: [on, 010, 1e3]
        timeout: 5m
        require_changes: yes
        schema: {enum: [no, 1:30, 2, 2.5, true, null, "3"]}
    """
    [job] = read("jobs.yaml", text)
    assert job.pop("schema") == {"enum": ["no", "1:30", 2, 2.5, True, None, "3"]}
    assert job.pop("tags") == ("on", "010", "1e3")
    assert list(job.values()) == ["no", "2024-01-31", "1.10", True, "1:30", 300]


def test_json_takes_a_duration_with_a_unit_and_splits_no_text(read):
    job = read("jobs.jsonl", '{"prompt": "p", "timeout": "5m", "tags": "a,b"}')
    assert job == [{"prompt": "p", "timeout": 300, "tags": ("a,b",)}]


def alias_bomb(level):
    levels = "".join(f"  a{n}: &a{n} {level.replace('*', f'*a{n - 1}')}\n" for n in range(1, 30))
    return "prompt: p\nschema:\n  a0: &a0 {x: y}\n" + levels


@pytest.mark.parametrize(
    ("name", "content", "fault"),
    [
        ("a.csv", "task,priority\np,1", "row 1: no column is named prompt"),
        (
            "a.csv",
            "prompt,priorty\np,1",
            "Did you mean 'priority'",
        ),
        ("a.csv", "prompt,Tags,tag\np,a,b", "row 1: 'tags' is given twice"),
        ("a.csv", 'prompt,tags\n"a\nb",t\n\nc, d,t', "row 4: column 3 has a value but no header"),
        ("a.csv", 'prompt,tags\n"a,t\nb,t\n', "row 2: a cell that starts with a quote"),
        ("a.csv", "sep=;\nprompt;tags\n;t", "row 2: Invalid job: prompt"),
        ("a.csv", "prompt\n#NAME?", "row 2: prompt: the spreadsheet saved its error"),
        ("a.csv", "prompt;max_cost_usd\np;1,234", "row 2: max_cost_usd: the comma in '1,234' could mark"),
        ("a.csv", "prompt;timeout\np;1:30", "row 2: timeout: Not a duration"),
        ("a.csv", "prompt;deadline\np;01/02/2030", "row 2: deadline: write the date '01/02/2030' like"),
        ("a.csv", "prompt;deadline\np;47514,25", "row 2: deadline: 47514 could be a spreadsheet's date"),
        ("a.csv", "prompt;model\np;a,b", "row 2: model: it has several values"),
        ("a.csv", "prompt\nЖдлщ".encode("cp1251"), "not UTF-8 or UTF-16 text (line 2)"),
        ("a.csv", "prompt\nbłąd".encode("cp1250"), "not UTF-8"),
        ("a.csv", "prompt\ncafé".encode("mac-roman"), "not UTF-8"),
        ("a.csv", "prompt\n修正して".encode("shift-jis"), "not UTF-8"),
        ("a.csv", "prompt\ncafé\n".encode() + b"caf\xe9", "not UTF-8 or UTF-16 text (line 3)"),
        ("a.csv", "prompt\n", "holds no jobs"),
        ("a.xlsx", b"PK\x03\x04\x14\x00", "is a workbook"),
        ("a.txt", "Fix this\nFix that\n", "line 1: not JSON, YAML, or CSV"),
        ("a.txt", 'oops\n{"prompt": "p"}', "line 1: not valid JSON"),
        ("a.jsonl", '{"prompt": \n{"prompt": "p"}', "line 1: not valid JSON"),
        ("a.jsonl", '{"prompt": "a", "prompt": "b"}', "line 1: 'prompt' is given twice"),
        ("a.json", '["p", 5]', "item 2: not a JSON object"),
        ("a.json", '[\n"p"\n"q"]', "line 3: not valid JSON"),
        ("a.json", "[" * 100_000, "nesting too deep"),
        ("a.yaml", "- p\n- prompt: a\n  prompt: b", "line 2: 'prompt' is given twice"),
        ("a.yaml", "- é\n- prompt: Fix bug #12 today", "line 2: prompt: YAML would drop"),
        ("a.yaml", "- p\n- prompt: Fix: this", "line 2: not valid YAML"),
        ("a.yaml", "prompt: !urgent fix it", "takes '!urgent' for a tag"),
        ("a.yaml", "- é\n- \x1b", "line 2: not valid YAML: it holds a control character"),
        ("a.yaml", "Just some words", "line 1: not a mapping"),
        ("a.yaml", "[" * 100_000, "nest"),
        ("a.yaml", "prompt: p\ntags: [" + "1," * 1_000_000, "line 2: a list or a mapping has over 100,000"),
        ("a.yaml", "prompt: p\nschema: &a {not: *a}", "nested over 150"),
        ("a.yaml", alias_bomb("[*, *, *]"), "over 100,000 values"),
        ("a.yaml", alias_bomb("{<<: [*, *, *]}"), "over 100,000 values"),
        ("a.md", "---\npriority: 1\nFix it", "file a.md: the front matter has no closing"),
        ("a.md", "---\ntags: a\nref: a: b\n---\np", "file a.md: line 3: not valid YAML"),
        ("a.md", "---\nprompt: a\n---\nb", "both in its front matter and below"),
        ("a.md", "+++\npriority = 1\n+++\np", "must be YAML"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_fault_is_named_with_its_place(read, name, content, fault):
    with pytest.raises(InvalidInput, match=re.escape(fault)):
        read(name, content)


def test_a_file_is_limited_also_with_its_aliases_written_out(read):
    for text in ("- " + "x" * 2000, "- &a " + "x" * 400 + "\n- *a" * 3):
        with pytest.raises(InvalidInput, match="too large"):
            read("jobs.yaml", text, job_file_bytes=1000)


def test_a_folder_gives_its_markdown_prompts_in_natural_order(read, tmp_path, capsys):
    files = {
        "task-10.MD": "\ufeff---\r\nTags: [a]\r\n---\r\n\r\n    code\r\n\r\n---\r\nmore\r\n",
        "Task-2.markdown": "---\n---\n# Two\n",
        "task.md": "first",
        "README.md": "About these prompts",
        "._task.md": "\0",
        "task.md~": "a backup",
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
    (tmp_path / "done").mkdir()
    assert read(".") == [{"prompt": "first"}, {"prompt": "# Two"}, {"prompt": "    code\n\n---\nmore", "tags": ("a",)}]
    assert "done, README.md, task.md~" in capsys.readouterr().err


def test_a_piped_markdown_prompt_is_known_by_its_front_matter(read):
    assert read("piped", "---\npriority: 7\n---\n# Fix\n- it\n") == [{"prompt": "# Fix\n- it", "priority": 7}]


def test_neither_the_client_nor_a_plain_submit_loads_yaml():
    code = "import sys, shunter.cli.commands.submit; from shunter import Client; sys.exit('yaml' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
