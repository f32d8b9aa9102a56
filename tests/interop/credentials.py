"""Tokens from a real OpenID provider, and a stock client that sends one."""

import os
import sys

import grpc
import httpx
from a2a.client import ClientConfig, create_client
from a2a.client.auth import AuthInterceptor, CredentialService
from harness import free_port


class OneCredential(CredentialService):
    """The client asks it for each scheme that the card declares."""

    def __init__(self, scheme, credential):
        self.credentials = {scheme: credential}

    async def get_credentials(self, security_scheme_name, context):
        return self.credentials.get(security_scheme_name)


def connect(url, binding, scheme, credential, **settings):
    config = ClientConfig(
        httpx_client=httpx.AsyncClient(timeout=60),
        grpc_channel_factory=grpc.aio.insecure_channel,
        supported_protocol_bindings=[binding],
        **settings,
    )
    interceptor = AuthInterceptor(OneCredential(scheme, credential))
    return create_client(url, config, interceptors=[interceptor])


def start_issuer(start, *flags):
    url = f"http://127.0.0.1:{(port := free_port())}"
    start(os.environ["OIDC_PROVIDER"], f"--port={port}", *flags).line_with(url)
    return url


def log_in(issuer, user, client="team"):
    """The authorization code flow. Returns the ID token, whose audience is the client."""
    common = {"client_id": client, "redirect_uri": "http://localhost/done"}
    query = common | {"response_type": "code", "scope": "openid profile"}
    answer = httpx.post(f"{issuer}/oauth2/authorize", params=query, data={"sub": user})
    code = httpx.URL(answer.headers["location"]).params["code"]
    grant = common | {"grant_type": "authorization_code", "code": code, "client_secret": "any"}
    return httpx.post(f"{issuer}/oauth2/token", data=grant).json()["id_token"]


if __name__ == "__main__":
    print(log_in(*sys.argv[1:]))
