"""What to tell the user to check after a service's HTTP error. The text is added to the end of the error's message."""

from moot.models._providers import Provider


def litellm_advice(status: int | None) -> str:
    return "; check api_key=, or the credentials that LiteLLM reads for this service" if status in (401, 403) else ""


def advice_for(status: int | None, key: str, provider: Provider) -> str:
    if status == 401 and key:
        return "; check the key" + (f" ({provider.key_hint})" if provider.key_hint else "")
    if status == 401:
        withheld = f" ({provider.key_variable} goes only to its vendor's hosts)" if provider.key_variable else ""
        return f"; no key was sent, so pass api_key={withheld}"
    if status == 404:
        return "; check the model's name and base_url, which usually ends in /v1"
    if status is not None and 300 <= status < 400:
        return "; redirects are not followed, so set base_url to the final address"
    return ""
