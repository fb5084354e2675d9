"""The names of files and folders that usually hold secrets."""

import re


def file_names(pattern: str) -> re.Pattern[str]:
    """Compile a pattern of file names. It ignores case, and dots and spaces at the end, as some file systems do."""
    return re.compile(rf"(?:{pattern})[. ]*", re.IGNORECASE | re.DOTALL)


SECRETS = file_names(
    r"\.env[._-].*|.*\.env|\.envrc|\.dev\.vars|\.ssh|\.aws|\.azure|\.gnupg|\.kube|[._]netrc|\.npmrc|\.pypirc|\.pgpass"
    r"|\.htpasswd|\.dockercfg|\.vault-token|id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-][\w-]*)?"
)
#: Names of files that hold keys. Inside installed packages they are usually harmless, such as lists of certificates.
KEYS = file_names(
    r".*\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfstate|tfstate\.backup)|\.?credentials|\.?secrets"
    r"|(?:\.?credentials|\.?secrets?|client_secret.*|service[_-]account.*)\.(?:json|ya?ml|toml|ini)"
)
