"""The broker's hash of a card, against the one that the Kynomesh SDK records."""

import json
import re
import sys

import httpx
import pytest
from a2a.client.card_resolver import A2ACardResolver
from kynomesh.client._hash import hash_agent_card

pytestmark = pytest.mark.anyio

PARAMS = {"€": [1, 1.0, 0.1, -0.0, 1e21, 1e-7, 2**53], "😀": None, "\uff61": {"a": '\n\u2028\x7f"'}}
FLOW = {"tokenUrl": "https://t.test", "scopes": {"read": "Read", "write": ""}}
CARDS = {
    "bare": {"name": "a"},
    "current": {
        "name": "café",
        "description": "",
        "documentation_url": "",
        "unheard": {"of": 1},
        "provider": {},
        "supportedInterfaces": [
            {"url": "http://localhost:1/rpc", "protocolBinding": "JSONRPC", "tenant": ""},
            {"url": "http://localhost:1/rest", "protocolBinding": "HTTP+JSON"},
        ],
        "capabilities": {
            "streaming": False,
            "pushNotifications": None,
            "extensions": [{"uri": "u", "required": False, "params": PARAMS}, {"params": {}}],
        },
        "securitySchemes": {
            "o": {"oauth2SecurityScheme": {"flows": {"clientCredentials": FLOW}}},
            "m": {"mtlsSecurityScheme": {}},
        },
        "securityRequirements": [{"schemes": {"o": {"list": ["read"]}, "m": {"list": []}}}, {}],
        "skills": [{"id": "s", "tags": [], "examples": ["", "b"]}],
        "signatures": [{"protected": "p", "signature": "s"}],
    },
    "0.3": {
        "name": "old",
        "url": "http://localhost:1/",
        "protocolVersion": "0.3.1",
        "additionalInterfaces": [{"url": "http://localhost:1/v1", "transport": "HTTP+JSON"}],
        "supportsAuthenticatedExtendedCard": True,
        "capabilities": {"stateTransitionHistory": True},
        "security": [{"key": [], "o": ["read"]}],
        "securitySchemes": {
            "key": {"type": "apiKey", "in": "header", "name": "X-Key"},
            "o": {"type": "oauth2", "flows": {"password": FLOW, "clientCredentials": FLOW}},
            "h": {"type": "http", "scheme": "bearer"},
            "id": {"type": "openIdConnect", "openIdConnectUrl": "https://id.test"},
            "m": {"type": "mutualTLS"},
        },
        "skills": [{"id": "s", "security": [{"h": []}]}],
    },
    "0.2": {"name": "older", "url": "http://localhost:1/", "preferredTransport": "HTTP+JSON"},
}


@pytest.mark.parametrize("flags", [[], ["--translate"]])
@pytest.mark.parametrize("name", CARDS)
async def test_both_hash_a_card_alike(start, start_broker, tmp_path, name, flags):
    (tmp_path / ".well-known").mkdir()
    (tmp_path / ".well-known/agent-card.json").write_text(json.dumps(CARDS[name]))
    serve = ["-u", "-m", "http.server", "--bind=127.0.0.1", f"--directory={tmp_path}", "0"]
    port = re.search(r"port (\d+)", start(sys.executable, *serve).line_with("Serving"))[1]
    broker = start_broker(f"http://127.0.0.1:{port}", "--service-name=s-a.n.svc", *flags)
    async with httpx.AsyncClient(headers={"host": "elsewhere.test"}) as client:
        card = await A2ACardResolver(client, broker.url).get_agent_card()
    assert all("s-a.n.svc" in it.url for it in card.supported_interfaces)
    assert f'broker_agent_card_info{{hash="{hash_agent_card(card)}"}} 1' in broker.metrics()
