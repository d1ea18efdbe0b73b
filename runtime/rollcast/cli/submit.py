"""`rollcast submit`: creates a job or a sweep on a cluster."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollcast.cli.cluster_options import Context, Namespace, Timeout, Watch, kubectl_for
from rollcast.cli.common import EXIT_FAILED, Overrides, fail, read_job_or_sweep
from rollcast.errors import UnfixableError
from rollcast.kube.kubectl import CLAIMS, JOBS, SWEEPS, ClusterError, Json, Kubectl
from rollcast.launcher.console import pluralize, warn
from rollcast.launcher.submit_warnings import missing_code, mistyped_env
from rollcast.local.user_code import UserCode
from rollcast.spec import labels
from rollcast.spec.code_files import config_map_of, files_of
from rollcast.spec.job import TrainingJob
from rollcast.spec.loader import apply_overrides, as_override, name_prefix, read_document
from rollcast.spec.paths import job_spec_of
from rollcast.spec.problems import JobError
from rollcast.storage import filenames

if TYPE_CHECKING:
    from rollcast.kube.bundle import PackedCode

# The letters of Kubernetes' own generated names, which spell no words.
_SUFFIX_LETTERS, _SUFFIX_LENGTH = "bcdfghjklmnpqrstvwxz2456789", 5


def submit(
    job_file: Annotated[
        Path | None,
        typer.Argument(metavar="JOB.yaml", help="The job's file. With --from, it is by default the run's own."),
    ] = None,
    overrides: Overrides = None,
    code: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder of code to send, as the pods' working directory.")
    ] = None,
    run: Annotated[Path | None, typer.Option("--from", metavar="DIR", help="A local run folder to continue.")] = None,
    watch: Watch = False,
    timeout: Timeout = 300,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Validate a job or a sweep, and create it on the cluster."""
    if not (job_file := job_file or (run and run / filenames.JOB)):
        fail("name the job's file, or a run folder with --from")
    overrides = [*(overrides or ()), *_generated_name(job_file, overrides or [])]
    model = read_job_or_sweep(job_file, overrides)
    job, kind = (model, JOBS) if isinstance(model, TrainingJob) else (model.job, SWEEPS)
    config_map, document, packed = config_map_of(job, job_file), model.document(), None
    with _explain_bad_input():
        if run:
            _check_run(run, job, is_sweep=kind == SWEEPS)
        if code := code or (
            run / filenames.CODE if run and (run / filenames.CODE).is_dir() and not config_map else None
        ):
            packed, fields = _pack(code, job, replaces_config_map=run is not None)
            job_spec_of(document)["code"] = fields
    sent = packed.sizes if packed else files_of(config_map) if config_map else None
    folders = [UserCode.of_job_file(job, job_file).workdir, Path.cwd(), *filter(None, [code])]
    for warning in (*missing_code(job, folders, sent), *mistyped_env(job)):
        warn(warning)

    with kubectl_for(model.metadata.namespace if namespace is None else namespace, context) as kubectl:
        # Nothing is written until the API server has agreed to the job.
        _create(kubectl, document, dry_run=True)
        if config_map:
            _apply_config_map(kubectl, config_map)
        with _explain_bad_input():
            created = _create_with_files(kubectl, kind, document, packed, run, timeout)
        meta = created["metadata"]
        print(f"submitted {meta['name']} in the namespace {meta['namespace']}", flush=True)
        if watch:
            from rollcast.cli.watching import watch_until_done

            watch_until_done(kubectl, created)


def _generated_name(job_file: Path, overrides: list[str]) -> list[str]:
    with suppress(JobError):  # `read_job_or_sweep` reports it.
        apply_overrides(document := read_document(job_file), overrides)
        if prefix := name_prefix(document):
            suffix = "".join(secrets.choice(_SUFFIX_LETTERS) for _ in range(_SUFFIX_LENGTH))
            return [as_override("metadata.name", prefix + suffix)]
    return []


@contextmanager
def _explain_bad_input() -> Iterator[None]:
    try:
        yield
    except UnfixableError as error:
        fail(str(error))
    except OSError as error:
        fail(f"cannot read {error.filename}: {error.strerror}" if error.filename else str(error), EXIT_FAILED)


def _check_run(run: Path, job: TrainingJob, *, is_sweep: bool) -> None:
    from rollcast.local.folder import RunFolder
    from rollcast.storage.resume_point import find_resume_point

    if is_sweep or filenames.is_sweep_folder(run):
        raise UnfixableError("--from continues one run, and not a sweep")
    if RunFolder(run).in_use():
        raise UnfixableError(f"a job is running in {run}; stop it first")
    if (run / filenames.DEFINITIONS).exists():
        raise UnfixableError(f"{run} uses the classes of a script or a notebook; move them to a module first")
    point = find_resume_point(run, job.spec.training, verify_segments=True)
    if point.checkpoint is None:
        raise UnfixableError(f"{run} has no checkpoint to continue from")
    if point.finished:
        raise UnfixableError(f"the run in {run} has finished; to train on, add --set training.steps=...")
    for warning in (*point.warnings, *filter(None, [point.divergence])):
        warn(warning)
    print(f"continuing from step {point.checkpoint.steps:,}")


def _pack(folder: Path, job: TrainingJob, *, replaces_config_map: bool) -> "tuple[PackedCode, Json]":
    """Returns the folder's archive, and the job's `spec.code` with it."""
    from rollcast.kube.bundle import pack, with_requirements

    given = job.spec.code.document() if job.spec.code else {}
    if given.pop("configMap", None) and not replaces_config_map:
        raise UnfixableError("--code does not go with spec.code.configMap; remove one of them")
    packed = pack(folder)
    for name in packed.left_out[:10]:
        warn(f"{folder / name} is not sent, because it is neither a file nor a link to a file within {folder}")
    given = with_requirements(given, folder)
    fields = given | {"bundle": packed.bundle(job.spec.storage.url if job.spec.storage else None)}
    requirements = f", with {pluralize(len(given['requirements']), 'requirement')}" if given.get("requirements") else ""
    print(f"sending {pluralize(len(packed.sizes), 'file')} in {len(packed.data) / 1000:,.0f} kB{requirements}")
    return packed, fields


def _create(kubectl: Kubectl, document: Json, *, dry_run: bool = False) -> Json:
    try:
        return kubectl.create(document, dry_run=dry_run)
    except ClusterError as error:
        if "(AlreadyExists)" in str(error):
            what, advice = "sweep" if "job" in document["spec"] else "job", "delete it, or add --set metadata.name=..."
            fail(f"a {what} named {document['metadata']['name']} exists; {advice}", EXIT_FAILED)
        raise


def _apply_config_map(kubectl: Kubectl, config_map: Json) -> None:
    """It refuses to change the code of another job, whose restarted pods would get other code than the rest."""
    name = config_map["metadata"]["name"]
    if (found := kubectl.get("configmap", name)) and files_of(found) != files_of(config_map):
        for other in kubectl.jobs_and_sweeps():
            uses = job_spec_of(other).get("code", {}).get("configMap") == name
            if uses and "completionTime" not in other.get("status", {}):
                user = other["metadata"]["name"]
                raise ClusterError(f"{user} is using the ConfigMap {name}, with other files; give yours another name")
    kubectl.run("apply", "--filename=-", manifest=config_map)


def _create_with_files(
    kubectl: Kubectl, kind: str, document: Json, packed: "PackedCode | None", run: Path | None, timeout: float
) -> Json:
    """Creates the job with its code and its run. If either cannot be sent, no job is left."""
    from rollcast.kube import bundle, upload
    from rollcast.spec.kubernetes import Bundle

    spec, name = job_spec_of(document), document["metadata"]["name"]
    url, stored = spec.get("storage", {}).get("url"), Bundle.model_validate(spec["code"]["bundle"]) if packed else None
    if packed and stored and stored.url:
        bundle.upload(packed, stored.url)
    if run and url:
        upload.upload_to_bucket(run, url)
    created = _create(kubectl, upload.held_for_upload(document) if run and not url else document)
    try:
        if packed and stored:
            bundle.store(kubectl, packed, stored, created)
        if run and not url:
            upload.upload_to_claim(kubectl, run, name, timeout)
            upload.release(kubectl, name, suspend=spec["suspend"])
    except BaseException:
        with suppress(ClusterError):
            kubectl.run("delete", kind, name, "--wait=false")
            if run:
                kubectl.run(
                    "delete", CLAIMS, "--wait=false", f"--selector={labels.JOB_UID}={created['metadata']['uid']}"
                )
        raise
    return created
