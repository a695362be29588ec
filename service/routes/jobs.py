"""Jobs: any declared operation, run in the background."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, Path, Query, Response
from fastapi.sse import EventSourceResponse
from pydantic import ConfigDict, Field, create_model
from starlette.concurrency import run_in_threadpool

from glmengine.errors import GlmError
from service.dependencies import AppServices
from service.fit_request import EXAMPLE_FIT, one_of
from service.jobs import OPERATIONS
from service.operations import json_response
from service.parsing import unparse
from service.problems import Problem, ServiceError, problems
from service.routing import api_router
from service.schemas import Deleted, Page, Paging, Reply, StrictRequest, Timestamp
from service.store import Record
from service.store.jobs import UNFINISHED, State

router = api_router("Jobs")
JobId = Annotated[str, Path(description="The job's id.")]
EVENT_SECONDS = 0.2


class JobOptions(StrictRequest):
    model_config = ConfigDict(json_schema_extra={"examples": [{"fit": EXAMPLE_FIT}]})

    model: str | None = None
    """For an operation on a model: its id, or an alias, which is looked up at once."""
    timeout_seconds: float | None = Field(default=None, gt=0)
    """Stop the job once it has run for this long. Default, and at most: the service's `job_seconds`."""


# One optional field for each operation, because generated clients handle that well and unions badly.
_requests: dict[str, Any] = {name: (declared.request | None, None) for name, declared in OPERATIONS.items()}
_replies: dict[str, Any] = {name: (declared.reply | None, None) for name, declared in OPERATIONS.items()}
JobRequest = create_model(
    "JobRequest", __base__=JobOptions, __doc__="Exactly one operation, with the body that its call takes.", **_requests
)
JobResult = create_model("JobResult", __doc__="The reply, under the name of the job's operation.", **_replies)


class JobProgress(Reply):
    stage: str
    iteration: int | None
    deviance: float | None


class Job(Reply):
    id: str
    operation: Annotated[str, one_of(OPERATIONS)]
    model_id: str | None
    state: State
    progress: JobProgress | None
    error: Problem | None
    """Why a job that failed or was cancelled has no result."""
    attempts: int
    """Above 1 if a worker died while it had the job."""
    created_at: Timestamp
    started_at: Timestamp | None
    finished_at: Timestamp | None


class JobPage(Page):
    jobs: list[Job]


class JobFilter(Paging):
    state: State | None = None
    """Only the jobs in this state."""


def _job(id: JobId, services: AppServices) -> Record:
    return services.store.jobs.get(id)


PathJob = Annotated[Record, Depends(_job)]


@router.post("/jobs", responses=problems(404, 429, 507))
def submit_job(body: JobRequest, services: AppServices) -> Job:  # type: ignore[valid-type]
    """Queue a long call. From the reply on, the job outlives restarts and crashes."""
    options: JobOptions = body
    name, longest = _chosen_operation(options), services.settings.job_seconds
    if (options.timeout_seconds or 0) > longest:
        raise GlmError("invalid_request", f"A job may run for {longest:g} s at most.", field="timeout_seconds")
    model_id = None if options.model is None else services.store.models.row(options.model).id
    row = services.store.jobs.submit(name, unparse(getattr(body, name)), model_id, options.timeout_seconds or longest)
    services.runner.wanted.set()
    return Job.model_validate(row)


def _chosen_operation(body: JobOptions) -> str:
    names = [name for name in OPERATIONS if getattr(body, name) is not None]
    if len(names) != 1:
        raise GlmError("invalid_request", f"Give exactly one of {', '.join(OPERATIONS)}, holding that call's body.")
    if OPERATIONS[names[0]].takes_model != (body.model is not None):
        need = "needs" if body.model is None else "takes no"
        raise GlmError("invalid_request", f"A job of {names[0]} {need} 'model'.", field="model")
    return names[0]


@router.get("/jobs")
def list_jobs(query: Annotated[JobFilter, Query()], services: AppServices) -> JobPage:
    """List the jobs, newest first."""
    rows, total = services.store.jobs.page(query.offset, query.limit, query.state)
    return JobPage.model_validate({"jobs": rows, "total": total})


@router.get("/jobs/{id}", responses=problems(404))
def get_job(job: PathJob) -> Job:
    """A job's state and progress."""
    return Job.model_validate(job)


@router.get("/jobs/{id}/events", response_class=EventSourceResponse, responses=problems(404))
async def watch_job(job: PathJob, services: AppServices) -> AsyncIterator[Job]:
    """Server-sent events, each holding the `Job` as it changes. They end when the job does, or the service stops."""
    yield Job.model_validate(job)
    while job.state in UNFINISHED and not services.stopping.is_set():
        await asyncio.sleep(EVENT_SECONDS)
        try:
            latest = await run_in_threadpool(services.store.jobs.get, job.id)
        except GlmError:  # It was deleted.
            return
        if latest != job:
            yield Job.model_validate(job := latest)


@router.get("/jobs/{id}/result", response_model=JobResult, responses=problems(404, 409, 413, 507))
def get_job_result(job: PathJob, services: AppServices) -> Response:
    """The reply that the call itself would have given. If the job failed, this is its error."""
    if job.state in UNFINISHED:
        raise ServiceError("conflict", f"The job is {job.state}. Ask again once its state is succeeded.")
    if job.state != "succeeded":
        return Problem.model_validate(job.error).response()
    return json_response(services.store.jobs.contents(job))


@router.post("/jobs/{id}/cancel", responses=problems(404))
def cancel_job(id: JobId, services: AppServices) -> Job:
    """Stop a job. One that has already ended stays as it is."""
    row = services.store.jobs.cancel(id)
    services.runner.wanted.set()
    return Job.model_validate(row)


@router.delete("/jobs/{id}", responses=problems(404))
def delete_job(id: JobId, services: AppServices) -> Deleted:
    """Delete a job and its result, stopping it if it is running. A model that it fitted stays."""
    services.store.jobs.delete(id)
    return Deleted(deleted=id)
