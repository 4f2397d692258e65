"""One trace across Celery workers: a fan-out, a retry, a pause for approval, and a late score.

With Redis at REDIS_URL and this folder on PYTHONPATH, start a worker for each queue, then the run:

    celery -A celery_fan_out worker --queues celery --pool solo -n first
    celery -A celery_fan_out worker --queues approved --pool solo -n second
    python -m celery_fan_out
"""

import os

from celery import Celery
from celery.signals import task_postrun

from runspan import Telemetry, events, export

app = Celery("orders", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
provider = export.provider("file", path="trace.otlp.json", service_name="orders")
tel = Telemetry(provider, ref_key="a secret that every worker knows")


@task_postrun.connect
def flush(**details):
    tel.flush()  # A pool's processes end without running exit handlers.


@app.task(name="work", bind=True, autoretry_for=(ConnectionError,), default_retry_delay=0)
def work(self, tool, headers):
    with tel.attempt(self.request.retries + 1, parent=headers), tel.tool(tool):
        if tool == "charge" and self.request.retries == 0:
            raise ConnectionError("the bank hung up")


@app.task(name="ask")
def ask(headers):
    with tel.dispatch("refunds", parent=headers) as agent:
        tel.note(events.Pause("approval"))
        agent.record(outcome="paused")
    return str(agent.ref)


@app.task(name="resume", queue="approved")
def resume(token):
    with tel.dispatch("refunds", parent=token):
        tel.note(events.Resume("approval"))
        tel.tool("refund").start().end()


def main():
    with tel.workflow("order", session="order-7") as workflow:
        tasks = {name: tel.task(name).start() for name in ("reserve", "charge")}
        results = {name: work.delay(name, task.ref.headers()) for name, task in tasks.items()}
        with tel.task("refund") as task:
            token = ask.delay(task.ref.headers()).get(timeout=60)
            resume.delay(token).get(timeout=60)  # In real life, once a person has said yes.
        for name, result in results.items():
            result.get(timeout=60)
            tasks[name].end()
    tel.score("customer_happy", 1.0, target=str(workflow.ref))
    tel.close()


if __name__ == "__main__":
    main()
