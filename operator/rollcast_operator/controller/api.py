"""The API server, in plain dicts: the client's models would refuse the fields of a newer pod in a user's template."""

import os
from collections.abc import Awaitable, Callable

import aiohttp
import msgspec
from kubernetes.aio import config
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject

from rollcast_operator.settings import Json

TIMEOUT_SECONDS = 30

Handler = Callable[[aiohttp.ClientRequest], Awaitable[aiohttp.ClientResponse]]
Middleware = Callable[[aiohttp.ClientRequest, Handler], Awaitable[aiohttp.ClientResponse]]

_PATHS = {
    "Event": ("api/v1", "events"),
    "Lease": ("apis/coordination.k8s.io/v1", "leases"),
    "NetworkPolicy": ("apis/networking.k8s.io/v1", "networkpolicies"),
    "PersistentVolumeClaim": ("api/v1", "persistentvolumeclaims"),
    "Pod": ("api/v1", "pods"),
    "Secret": ("api/v1", "secrets"),
    "Service": ("api/v1", "services"),
    "TrainingJob": ("apis/rollcast.dev/v1alpha1", "trainingjobs"),
}


class ApiError(Exception):
    """The API server's refusal, in its own words. The status is 0 if it gave no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


async def credentials() -> Configuration:
    """From KUBECONFIG if that is set, and else from the pod's service account."""
    configuration = Configuration()
    if path := os.environ.get("KUBECONFIG"):
        await config.load_kube_config(path, client_configuration=configuration)  # type: ignore[no-untyped-call]
    else:
        config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
    return configuration


class Api:
    def __init__(self, configuration: Configuration) -> None:
        self.server = configuration.host
        self._configuration = configuration
        self._session = self.open_session()

    def open_session(self, *middlewares: Middleware) -> aiohttp.ClientSession:
        # No limit on connections: the Lease's renewal must not queue behind a large job's pods.
        tls = RESTClientObject(self._configuration).ssl_context
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, limit=0),
            middlewares=(self._authorize, *middlewares),
            headers={"User-Agent": "rollcast-operator"},
        )

    async def close(self) -> None:
        await self._session.close()

    async def get(self, kind: str, namespace: str, name: str) -> Json | None:
        return await _unless(self.request("GET", _path(kind, namespace, name)), 404)

    async def find(self, kind: str, namespace: str, **query: str) -> list[Json]:
        items: list[Json] = (await self.request("GET", _path(kind, namespace), query=query))["items"]
        return items

    async def create(self, item: Json) -> Json | None:
        """None if the name is taken. Strict, so that a mistyped field in a template is reported, not dropped."""
        path = _path(item["kind"], item["metadata"]["namespace"])
        return await _unless(self.request("POST", path, item, query={"fieldValidation": "Strict"}), 409)

    async def update(self, item: Json, subresource: str = "") -> Json | None:
        """None if the object has changed or gone since `item` was read."""
        path = _path(item["kind"], item["metadata"]["namespace"], item["metadata"]["name"], subresource)
        return await _unless(self.request("PUT", path, item), 404, 409)

    async def patch(self, kind: str, namespace: str, name: str, uid: str, changes: Json) -> None:
        await _unless(self.request("PATCH", _path(kind, namespace, name), {"metadata": {"uid": uid}, **changes}), 404)

    async def delete(self, kind: str, namespace: str, name: str, **preconditions: str) -> None:
        """The preconditions make sure that it is still the object that we judged."""
        body = {"preconditions": preconditions, "propagationPolicy": "Background"}
        await _unless(self.request("DELETE", _path(kind, namespace, name), body), 404, 409)

    async def request(self, method: str, path: str, body: Json | None = None, query: Json | None = None) -> Json:
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        timeout = aiohttp.ClientTimeout(total=TIMEOUT_SECONDS)
        try:
            async with self._session.request(
                method, f"{self.server}/{path}", params=query, json=body, headers=headers, timeout=timeout
            ) as response:
                data = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(0, f"no answer from the API server: {type(error).__name__} {error}") from None
        if not response.ok:
            is_status = response.content_type == "application/json"
            raise ApiError(
                response.status, msgspec.json.decode(data).get("message", "") if is_status else f"{response.reason}"
            )
        answer: Json = msgspec.json.decode(data)
        return answer

    async def _authorize(self, request: aiohttp.ClientRequest, handler: Handler) -> aiohttp.ClientResponse:
        # Asked for each time, as the kubelet rotates the token.
        if token := await self._configuration.get_api_key_with_prefix("BearerToken", alias="authorization"):
            request.headers["Authorization"] = token
        return await handler(request)


async def _unless(answer: Awaitable[Json], *statuses: int) -> Json | None:
    try:
        return await answer
    except ApiError as error:
        if error.status in statuses:
            return None
        raise


def _path(kind: str, namespace: str, *rest: str) -> str:
    prefix, plural = _PATHS[kind]
    return "/".join(filter(None, (prefix, namespace and f"namespaces/{namespace}", plural, *rest)))
