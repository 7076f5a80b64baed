import anthropic


def client_of(server, key="none"):
    plain = anthropic.DefaultHttpxClient(transport=None)  # Wine lacks its usual socket options
    return anthropic.Anthropic(base_url=server.url, api_key=key, max_retries=0, http_client=plain)
