"""One small run on Google's Gen AI SDK."""

from support.refund_run import QUESTION, SYSTEM, Cases, lookup, refund


def gemini_client(model):
    from google import genai

    return genai.Client(vertexai=False, api_key="unused", http_options={"base_url": model.url})


class TestGoogleGenAI(Cases):
    """Automatic function calling: one call of the user's is a whole run, with no scope above it."""

    module, integrations = "google.genai", ("google_genai",)

    def run(self, tel, model):
        config = {"system_instruction": SYSTEM, "tools": [lookup, refund]}
        with gemini_client(model) as client:
            return client.models.generate_content(
                model="gemini-2.5-flash", contents=QUESTION, config=config
            ).text
