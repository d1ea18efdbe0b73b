"""The API client against a real API server, with the operator's own rights."""

import asyncio
import tempfile

import pytest

from rollcast_operator.api import POD, TRAINING_JOB, ApiError, Kind, KubernetesApi, load_credentials
from tests.helpers.ports import free_port


@pytest.fixture
def call(control_plane, monkeypatch):
    """Runs `function(api)` with a new client, and returns its result."""
    monkeypatch.setenv("KUBECONFIG", control_plane.account_of("rollcast")[0])

    async def run(function, host, session_options):
        configuration = await load_credentials()
        configuration.host = host or configuration.host
        configuration.client_session_kwargs |= session_options
        api = KubernetesApi(configuration)
        try:
            return await function(api)
        finally:
            await api.close()

    return lambda function, host=None, **session_options: asyncio.run(run(function, host, session_options))


def test_it_needs_no_temporary_folder_and_ignores_proxy_variables(call, monkeypatch):
    def read_only():
        raise FileNotFoundError("no usable temporary directory")

    monkeypatch.setattr(tempfile, "gettempdir", read_only)
    monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    assert call(lambda api: api.get(TRAINING_JOB, "default", "absent")) is None


def test_a_kind_that_is_not_served_is_an_error_and_not_a_missing_object(call):
    with pytest.raises(ApiError, match=r"does not serve TrainingJob in rollcast\.dev/v9"):
        call(lambda api: api.get(Kind("rollcast.dev/v9", "TrainingJob"), "default", "job"))


def test_a_refusal_has_the_servers_status_and_message(call):
    with pytest.raises(ApiError, match=r'^pods "any" is forbidden') as caught:
        call(lambda api: api.get(POD, "default", "any"))
    assert caught.value.status == 403


def test_a_server_that_does_not_answer_has_status_0(call):
    with pytest.raises(ApiError, match="no answer from the API server") as caught:
        call(lambda api: api.find(POD, "default"), host=f"https://127.0.0.1:{free_port()}")
    assert caught.value.status == 0


def test_an_outage_while_a_kind_is_looked_up_leaves_the_client_usable(call):
    down = False

    async def outage(request, handler):
        response = await handler(request)
        response.status = 503 if down else response.status
        return response

    async def scenario(api):
        nonlocal down
        await api.find(TRAINING_JOB, "default")
        down = True
        with pytest.raises(ApiError):
            await api.find(POD, "default")
        down = False
        return await api.find(POD, "default")

    assert call(scenario, middlewares=(outage,)) == []
