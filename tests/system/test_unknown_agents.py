"""A team agent that the producer knows and the worker does not."""

from tests.support.agents import agent


def test_a_job_is_never_run_without_its_agent_s_instructions(fleet):
    paid = fleet.folder / "paid"
    fleet.start(backends={"a": agent(f"touch {paid}; echo done")})
    producer = fleet.new_client(agents={"lawyer": {"instructions": "Cite the law."}})
    job = producer.wait(producer.submit("p", agent="lawyer").id, 60)
    assert (job.state, job.error.category, paid.exists()) == ("failed", "config", False)
    assert "Unknown agent: 'lawyer'" in job.error.message
