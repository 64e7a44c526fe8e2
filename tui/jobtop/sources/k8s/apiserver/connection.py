"""The connection to the API server for one set of credentials: TLS, any proxy, and the HTTP client."""

import ssl
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from jobtop.errors import SourceError
from jobtop.net.http import RESPONSE_TIMEOUT_S
from jobtop.net.socket_failures import OPEN_TIMEOUT_S
from jobtop.sources.k8s.apiserver.proxies import SocksTransport, find_proxy
from jobtop.sources.k8s.auth.login import Access


class ApiConnection(NamedTuple):
    """An HTTP client for the API server, with the TLS context and proxy that it was made from."""

    access: Access
    tls: ssl.SSLContext
    proxy: httpx.URL | None
    http: httpx.AsyncClient

    @property
    def headers(self) -> list[tuple[bytes, bytes]]:
        """The headers that each request carries, in UTF-8, since an impersonated name need not be ASCII."""
        return [(name.encode(), value.encode()) for name, value in self.access.headers]

    def is_reusable_for(self, other: Access) -> bool:
        """Return whether the other credentials differ only in what each request carries."""
        own = self.access
        has_same_certificates = (own.ca_pem, own.credentials.client_pem) == (other.ca_pem, other.credentials.client_pem)
        return has_same_certificates and own.target.cluster == other.target.cluster


class _TlsContext(ssl.SSLContext):
    """A TLS context that can expect a fixed server name. httpx drops a request's own name inside a proxy's tunnel."""

    server_name = ""

    def wrap_bio(
        self,
        incoming: ssl.MemoryBIO,
        outgoing: ssl.MemoryBIO,
        server_side: bool = False,
        server_hostname: Any = None,
        session: ssl.SSLSession | None = None,
    ) -> ssl.SSLObject:
        return super().wrap_bio(incoming, outgoing, server_side, self.server_name or server_hostname, session)


def make_connection(access: Access, ca_file: Path | None) -> ApiConnection:
    """Set up TLS, the proxy and the HTTP client, or raise `SourceError`. Nothing is sent yet."""
    cluster = access.target.cluster
    try:
        server = httpx.URL(access.target.server)
    except (httpx.InvalidURL, ValueError):
        raise SourceError("the kubeconfig's server is not an address") from None
    try:
        proxy = find_proxy(server, cluster.proxy_url)
        tls = _make_tls_context(
            access, ca_file, is_used=server.scheme == "https" or bool(proxy and proxy.scheme == "https")
        )
        transport = _make_transport(proxy, tls)
    except (httpx.InvalidURL, ValueError):
        name = "the kubeconfig's proxy-url" if cluster.proxy_url else f"{server.scheme.upper()}_PROXY"
        raise SourceError(f"{name} is not the address of an HTTP or SOCKS5 proxy") from None
    http = httpx.AsyncClient(
        base_url=server,
        transport=transport,
        headers={"Accept-Encoding": "identity" if cluster.disable_compression else "gzip"},
        timeout=httpx.Timeout(RESPONSE_TIMEOUT_S, connect=OPEN_TIMEOUT_S),
        trust_env=False,
    )
    return ApiConnection(access, tls, proxy, http)


def _make_transport(proxy: httpx.URL | None, tls: ssl.SSLContext) -> httpx.AsyncHTTPTransport:
    if proxy is None:
        return httpx.AsyncHTTPTransport(verify=tls)
    if proxy.scheme in ("socks5", "socks5h"):
        return SocksTransport(proxy, tls)
    # kubectl trusts the same authorities for a proxy as for the server.
    return httpx.AsyncHTTPTransport(
        verify=tls, proxy=httpx.Proxy(proxy, ssl_context=tls if proxy.scheme == "https" else None)
    )


def _make_tls_context(access: Access, ca_file: Path | None, *, is_used: bool) -> ssl.SSLContext:
    cluster, tls = access.target.cluster, _TlsContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.server_name = cluster.tls_server_name
    # As in Go, a certificate that is trusted need not be a root.
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if cluster.insecure_skip_tls_verify:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    if not is_used:
        return tls
    what = "the kubeconfig's certificate-authority"
    try:
        if access.ca_pem:
            tls.load_verify_locations(cadata=access.ca_pem)
        elif not ca_file:
            tls.load_default_certs()
        if ca_file:
            what = f"the CA file {ca_file}"
            tls.load_verify_locations(ca_file)
        if access.credentials.client_pem:
            what = "the kubeconfig's client-certificate and client-key"
            # Python loads a key from nothing but a file. Without a password, OpenSSL would prompt over the dashboard.
            with tempfile.NamedTemporaryFile() as file:
                file.write(access.credentials.client_pem.encode())
                file.flush()
                tls.load_cert_chain(file.name, password="")
    except OSError as error:
        raise SourceError(f"cannot use {what}: {error.strerror or error}") from None
    return tls
