"""The operator's calls to the API server, made with the `kubernetes` package's dynamic client.

Objects are plain dicts. The typed clients (`CoreV1Api` and the like) are not used, because their models refuse any
field that they do not know, and a user's pod template may hold the fields of a newer Kubernetes.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Iterator
from typing import Any, NamedTuple, TypedDict

import aiohttp
import msgspec
from kubernetes.aio import config
from kubernetes.aio.client import ApiClient, Configuration
from kubernetes.aio.dynamic import DynamicClient
from kubernetes.aio.dynamic.exceptions import DynamicApiError, NotFoundError, ResourceNotFoundError

from rollcast_operator.settings import Json

TIMEOUT_SECONDS = 30
USER_AGENT = "rollcast-operator"

# The client caches discovery in a temporary file, but the operator's file system is read-only. It ignores a bad path.
_NO_CACHE_FILE = f"{os.devnull}/none"


class Kind(NamedTuple):
    """A type of Kubernetes object, as the `apiVersion` and `kind` of a manifest name it."""

    api_version: str
    name: str

    @classmethod
    def of(cls, manifest: Json) -> "Kind":
        return cls(manifest["apiVersion"], manifest["kind"])


TRAINING_JOB = Kind("rollcast.dev/v1alpha1", "TrainingJob")
TRAINING_SWEEP = Kind("rollcast.dev/v1alpha1", "TrainingSweep")
POD = Kind("v1", "Pod")
SECRET = Kind("v1", "Secret")
CONFIG_MAP = Kind("v1", "ConfigMap")
CLAIM = Kind("v1", "PersistentVolumeClaim")
EVENT = Kind("v1", "Event")
QUOTA = Kind("v1", "ResourceQuota")
LIMIT_RANGE = Kind("v1", "LimitRange")
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass")
LEASE = Kind("coordination.k8s.io/v1", "Lease")


class _Listing(TypedDict):
    """A list whose items are still JSON."""

    items: list[msgspec.Raw]


class ApiError(Exception):
    """A failed call, with the API server's own message. `status` is the HTTP status, or 0 if there was no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class NotServedError(ApiError):
    """The API server does not know a kind, as when its CRD is not installed."""


async def load_credentials() -> Configuration:
    """Reads the file that KUBECONFIG names if it is set, and otherwise the pod's service account."""
    # The pool has no limit, so that renewing the Lease never waits behind the pods of a large job.
    # Proxy variables are ignored, as they are for kopf's watches.
    configuration = Configuration(connection_pool_maxsize=0, client_session_kwargs={"trust_env": False})
    if path := os.environ.get("KUBECONFIG"):
        await config.load_kube_config(path, client_configuration=configuration)  # type: ignore[no-untyped-call]
    else:
        config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
    return configuration


class KubernetesApi:
    """The few verbs that the operator uses. Each has a timeout, and returns None for the races that are expected."""

    def __init__(self, configuration: Configuration) -> None:
        self.server = configuration.host
        self._client = _JsonApiClient(configuration)
        self._client.user_agent = USER_AGENT
        self._dynamic: Any = None
        self._resources: dict[Kind, Any] = {}
        self._discovery_lock = asyncio.Lock()

    async def close(self) -> None:
        await self._client.close()  # type: ignore[no-untyped-call]

    async def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        """Reads an object. Returns None if it does not exist."""
        return await _none_on(self.call(kind, "get", namespace=namespace, name=name), 404)

    async def exists(self, kind: Kind, namespace: str, name: str) -> bool:
        """Whether an object exists. Only its metadata is transferred."""
        accept = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}
        return bool(await _none_on(self.call(kind, "get", namespace=namespace, name=name, header_params=accept), 404))

    async def watch(self, kind: Kind, namespace: str, label_selector: str, seconds: int) -> AsyncIterator[Json]:
        """Yields an event for each object that exists, and then for each change within `seconds`."""
        resource = self._resources.get(kind) or await self._discover(kind)
        query = {"watch": "true", "labelSelector": label_selector, "timeoutSeconds": seconds}
        url, timeout = (
            self.server + resource.path(namespace=namespace),
            aiohttp.ClientTimeout(seconds + TIMEOUT_SECONDS),
        )
        try:
            async with (
                self.open_session() as session,
                session.get(url, params=query, timeout=timeout, read_bufsize=2**21, raise_for_status=True) as response,  # type: ignore[arg-type]
            ):
                async for line in response.content:
                    if (event := msgspec.json.decode(line))["type"] != "ERROR":
                        yield event
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            raise ApiError(0, f"the watch failed: {type(error).__name__} {error}") from None

    async def find(self, kind: Kind, namespace: str, **options: Any) -> list[Json]:
        """Lists the objects in a namespace, or in all if it is empty. The options are selectors and `limit`."""
        return list(await self.scan(kind, namespace, **options))

    async def scan(self, kind: Kind, namespace: str, **options: Any) -> Iterator[Json]:
        """Lists objects as `find` does, but parses each only when it is reached, so a long list takes little memory."""
        listing = await self.call(kind, "get", parse_as=_Listing, namespace=namespace, **options)
        return map(msgspec.json.decode, listing["items"])

    async def create(self, manifest: Json) -> Json | None:
        """Creates an object. Returns None if its name is taken."""
        # Strict, so that a mistyped field in a user's template is reported instead of dropped.
        query = [("fieldValidation", "Strict")]
        return await _none_on(self.call(Kind.of(manifest), "create", body=manifest, query_params=query), 409)

    async def replace(self, manifest: Json, subresource: str = "") -> Json | None:
        """Writes an object back. Returns None if it has changed or gone since it was read."""
        return await _none_on(self.call(Kind.of(manifest), "replace", subresource, body=manifest), 404, 409)

    async def patch(self, kind: Kind, namespace: str, name: str, uid: str, changes: Json) -> None:
        """Applies a merge patch to the object with this uid, if it still exists."""
        body, merge = changes | {"metadata": changes.get("metadata", {}) | {"uid": uid}}, "application/merge-patch+json"
        await _none_on(self.call(kind, "patch", namespace=namespace, name=name, body=body, content_type=merge), 404)

    async def delete(self, kind: Kind, namespace: str, name: str, **preconditions: str) -> None:
        """Deletes an object, unless its `uid` or `resourceVersion` differs from the one that is given."""
        body = {"preconditions": preconditions, "propagationPolicy": "Background"}
        await _none_on(self.call(kind, "delete", namespace=namespace, name=name, body=body), 404, 409)

    async def call(self, kind: Kind, verb: str, subresource: str = "", parse_as: type = dict, **arguments: Any) -> Json:
        """Calls the dynamic client's method named `verb`, and turns every kind of failure into an ApiError."""
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                resource = self._resources.get(kind) or await self._discover(kind)
                resource = resource.subresources[subresource] if subresource else resource
                # The client's own parser wraps every value in an object, which is slow for a list of many pods.
                response = await getattr(self._dynamic, verb)(resource, serialize=False, **arguments)
                answer: Json = msgspec.json.decode(await response.read(), type=parse_as)
                return answer
        except DynamicApiError as error:
            raise ApiError(error.status, _message_of(error)) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(0, f"no answer from the API server: {type(error).__name__} {error}") from None

    def open_session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        """Opens an HTTP session with this client's credentials, for watches."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._client.rest_client.ssl_context, limit=0),
            middlewares=(self._authorize, *middlewares),
            headers={"User-Agent": USER_AGENT},
        )

    async def _discover(self, kind: Kind) -> Any:
        """Asks the API server where it serves a kind. This happens once for each kind."""
        # Without a prefix, the client would look for a core kind in every API group of the cluster.
        prefix = "apis" if "/" in kind.api_version else "api"
        async with self._discovery_lock:
            if kind in self._resources:  # Another call has asked meanwhile.
                return self._resources[kind]
            try:
                # Each lookup has a new client, because one that fails leaves its client's cache unusable.
                dynamic = await DynamicClient(self._client, _NO_CACHE_FILE)  # type: ignore[no-untyped-call]
                resource = await dynamic.resources.get(prefix=prefix, api_version=kind.api_version, kind=kind.name)
            except (ResourceNotFoundError, NotFoundError):
                # Not 404, which callers would take to mean that one object is gone.
                raise NotServedError(0, f"the API server does not serve {kind.name} in {kind.api_version}") from None
            self._dynamic, self._resources[kind] = dynamic, resource
            return resource

    async def _authorize(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        # The token is looked up for each request, because the kubelet rotates it.
        if token := await self._client.configuration.get_api_key_with_prefix("BearerToken", alias="authorization"):
            request.headers["Authorization"] = token
        return await handler(request)


class _JsonApiClient(ApiClient):
    """A client whose request bodies are already JSON values, so that it need not copy each one in search of models."""

    def sanitize_for_serialization(self, obj: Any) -> Any:
        return obj


async def _none_on(call: Awaitable[Json], *statuses: int) -> Json | None:
    try:
        return await call
    except ApiError as error:
        if error.status in statuses:
            return None
        raise


def _message_of(error: DynamicApiError) -> str:
    """The message of the API server's Status object. A proxy in front of it may answer with anything else."""
    try:
        return str(msgspec.json.decode(error.body or "")["message"])
    except (msgspec.DecodeError, KeyError, TypeError):
        return str(error.reason)
