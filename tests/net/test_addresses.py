import pytest

from jobtop.net.addresses import WebSocketAddress


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("", "/api/events/out"),
        ("/?a=1", "/api/events/out?a=1"),
        ("/api/", "/api/events/out"),
        ("/behind/proxy/api", "/behind/proxy/api/events/out"),
        ("/api/events/out", "/api/events/out"),
        ("/api/accounts/1/events/out", "/api/accounts/1/events/out"),
        ("/myapi", "/myapi"),
    ],
)
def test_a_bundled_maps_path_completes_an_address(given, expected):
    assert WebSocketAddress(f"ws://host:1{given}").uri_with_default_path("/api/events/out") == f"ws://host:1{expected}"
