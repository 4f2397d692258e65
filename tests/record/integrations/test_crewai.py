"""One small run on CrewAI."""

from support.refund_run import MODEL, QUESTION, SYSTEM, OverOpenAI, lookup, refund, settled, tools


def crew_member(model, role="support", **options):
    from crewai import LLM, Agent
    from crewai.tools import tool

    llm = LLM(f"openai/{MODEL}", base_url=model.url, api_key="unused", max_retries=0, **options)
    return Agent(
        role=role,
        goal="Settle orders",
        backstory="Works at the desk",
        llm=llm,
        tools=[tool(lookup), tool(refund)],
        max_retry_limit=0,
    )


class TestCrewAI(OverOpenAI):
    """The task has no name, as is usual, so CrewAI's events call it by its prompt."""

    module, integrations = "crewai", ("crewai", "openai")

    def run(self, tel, model):
        from crewai import Crew, Task

        agent = crew_member(model)
        task = Task(description=QUESTION, expected_output=SYSTEM, agent=agent)
        return Crew(name="desk", agents=[agent], tasks=[task]).kickoff().raw

    def test_a_tool_has_its_own_description(self, recorded, model):
        tel, spans = recorded(*self.integrations)
        self.run(tel, model)
        described = tools(settled(tel, spans, calls=2), "gen_ai.tool.description")
        assert described == [("lookup", lookup.__doc__), ("refund", refund.__doc__)]
