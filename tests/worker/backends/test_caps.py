"""When a run that has passed a cap is ended, for each order in which its events can come."""

import pytest

from tests.worker.backends.replay import fed, lines

START_SUB_AGENT = {"type": "system", "subtype": "task_started", "task_id": "part", "task_type": "local_agent"}
SUB_AGENTS_CALL = {
    "type": "assistant",
    "parent_tool_use_id": "delegation",
    "message": {"content": [{"type": "tool_use", "id": "call", "name": "Bash", "input": {"command": "make"}}]},
}
WORDS = {"type": "assistant", "message": {"content": [{"type": "text", "text": "Done."}]}}
RESULT_OVER_CAP = {"type": "result", "is_error": False, "result": "Done.", "usage": {"output_tokens": 4000}}


@pytest.mark.parametrize("place", range(3))
def test_a_sub_agent_that_works_on_is_stopped_whenever_the_main_agent_speaks(place):
    events = [WORDS, RESULT_OVER_CAP]
    events.insert(place, SUB_AGENTS_CALL)
    assert fed("claude", lines(START_SUB_AGENT, *events), max_tokens=2000).poll() == "stop"


def test_an_answer_that_is_on_its_way_is_let_through():
    words_over_cap = WORDS | {"message": WORDS["message"] | {"usage": {"output_tokens": 4000}}}
    reader = fed("claude", lines(words_over_cap), max_tokens=2000)
    assert (reader.usage.total_tokens, reader.should_abort) == (4000, False)
