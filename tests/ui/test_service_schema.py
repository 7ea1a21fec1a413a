"""Schemathesis sends valid and invalid requests to every operation of the schema."""

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from nextshot.ui import service
from nextshot.ui.service import create_service
from nextshot.ui.upload_process import read_upload

BEARER = {"Authorization": "Bearer secret"}
CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]
EXAMPLES = 20


def statuses_of(operation):
    seen = set()

    @given(operation.as_strategy() | operation.as_strategy(GenerationMode.NEGATIVE))
    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    def send(case):
        response = case.call(headers=BEARER)
        case.validate_response(response, checks=CHECKS)
        seen.add(response.status_code)

    send()
    return seen


def test_no_request_causes_a_server_error(campaign, proposal, monkeypatch):
    monkeypatch.setattr(service, "read_in_time", read_upload)  # a process for each is too slow
    app = create_service(campaign, token="secret")
    schema = schemathesis.openapi.from_asgi("/openapi.json", app, headers=BEARER)
    schema.config.generation.update(with_security_parameters=False)
    statuses = [statuses_of(result.ok()) for result in schema.get_all_operations()]
    assert len(statuses) == sum(map(len, app.openapi()["paths"].values()))
    assert {200, 422} <= set().union(*statuses)
    assert not {401, 403} & set().union(*statuses), "requests must get past the guard"
